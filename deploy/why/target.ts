import type { ReflexFunction, View } from '../../adapters/reconciler/index.ts';
import { isSpelt } from '../../adapters/reconciler/spelling.ts';
import { fixedNamespace } from '../../adapters/reconciler/view.ts';
import { parseSubject, type TargetKey } from '../../adapters/reconciler/wire.ts';
import { UsageError } from '../../adapters/runtime/errors.ts';

export interface Namespaces {
  /** From `-n`. */
  readonly given?: string;
  /** That of the kubeconfig's context. */
  readonly usual: string;
  readonly system: string;
}

/** Reads `dv/fedora`, `dv fedora` or `DataVolume/vms/fedora`. */
export function targetOf(
  words: readonly string[],
  functions: readonly ReflexFunction[],
  namespaces: Namespaces,
): TargetKey {
  const spelt = parseSubject(words.join('/'));
  if (!spelt) throw new UsageError('name a target as for kubectl, such as dv/fedora -n vms');
  const views = functions.flatMap(({ reconcilers }) => reconcilers.map(({ target }) => target));
  const ofKind = views.filter((each) => isSpelt(each, spelt.kind));
  const [view] = ofKind;
  if (!view)
    throw new UsageError(
      `no function targets ${spelt.kind}; they target ${[...new Set(views.map(({ kind }) => kind))].join(', ')}`,
    );
  const namespace = view.scope === 'cluster' ? undefined : (spelt.namespace ?? namespaceFor(ofKind, namespaces));
  return { kind: view.kind, namespace, name: spelt.name };
}

/** A kind that is a target in just one namespace needs no `-n`. */
function namespaceFor(views: readonly View[], { given, usual, system }: Namespaces): string {
  const [only, ...others] = new Set(views.map((view) => fixedNamespace(view, system)));
  return given ?? (others.length === 0 ? only : undefined) ?? usual;
}
