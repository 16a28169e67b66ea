// Whoever creates an object becomes the manager of its fields. Were that to stay us, the next server-side apply by
// Helm, Argo CD or Flux would end in a conflict, so the fields go back to those who had them.
import { type FieldsEntry, NAME } from './views.ts';

export function isOurs({ manager }: FieldsEntry): boolean {
  return manager === `kube-reflex/${NAME}`;
}

/** `live` with our entries replaced by the `saved` ones. Anyone who has written since keeps their newer entry. */
export function handedBack(live: readonly FieldsEntry[], saved: readonly FieldsEntry[]): FieldsEntry[] {
  const identity = ({ manager, operation, subresource }: FieldsEntry): string =>
    [manager, operation, subresource].join();
  const others = live.filter((entry) => !isOurs(entry));
  const entries = [...saved.filter((entry) => !others.map(identity).includes(identity(entry))), ...others];
  // An empty list would mean "no change".
  return entries.length > 0 ? entries : [{}];
}
