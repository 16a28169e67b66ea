// A CRD's own guard label has an annotation beside it. If only the label goes, someone took it off, and the CRD is let
// go. If both go, the CRD was replaced by a manifest that knows of neither, and they are put back.
import { ApiError, type Cluster, hasStatus } from '../../adapters/reconciler/index.ts';
import { labelOf } from './guard.ts';
import type { GuardRecord, Saved } from './record.ts';
import { Definition, GUARD_LABEL, GUARDED_ANNOTATION } from './views.ts';

export function isAnnotated({ metadata }: Pick<Saved, 'metadata'>): boolean {
  return metadata.annotations?.[GUARDED_ANNOTATION] !== undefined;
}

/** The label that `live` has lost to a replacement, if it has. `first` is how a successor began, if that is known. */
export function lostLabel(live: Definition, record: GuardRecord, first?: Pick<Saved, 'metadata'>): string | undefined {
  if (record.isLetGo || labelOf(live) !== undefined || isAnnotated(live)) return undefined;
  const isReplaced = record.incarnation ? isAnnotated(record.definition) : labelOf(first) === undefined;
  const label = labelOf(record.definition);
  return isReplaced && label !== 'false' ? label : undefined;
}

/**
 * Gives `live` the label that its record has, and the annotation exactly if it has a label of its own and is guarded.
 * A refusal fails the reconcile, but only after the rest of the work: the guard holds without either.
 */
export async function keepLabel(live: Definition, record: GuardRecord, cluster: Cluster): Promise<Definition> {
  if (live.metadata.deletionTimestamp) return live;
  const label = record.isLetGo ? undefined : labelOf(record.definition);
  const isLost = label !== undefined && labelOf(live) === undefined;
  if (isLost) {
    const message =
      `It was replaced by a manifest without the label ${GUARD_LABEL}, and stays guarded (${record.guard}). ` +
      `To let it go, run "reflex guard remove ${live.metadata.name}".`;
    await cluster.event(live, { type: 'Warning', reason: 'ReplacedUnguarded', message });
  }
  const metadata = {
    ...(isLost && { labels: { [GUARD_LABEL]: label } }),
    annotations: { [GUARDED_ANNOTATION]: label === undefined ? null : 'true' },
  };
  return cluster.patch(Definition, live, { metadata }).catch((error: unknown) => {
    // A conflict starts the reconcile over: with a record and no annotation, a replacement would look like letting go.
    if (!(error instanceof ApiError) || hasStatus(error, 409)) throw error;
    return live;
  });
}
