// Keeps a record in step with its CRD: through upgrades, through a deletion, and on to whatever takes its place.
import type { Cluster } from '../../adapters/reconciler/index.ts';
import { guardOf, isGuard, labelOf } from './guard.ts';
import type { Ledger } from './ledger.ts';
import { handedBack, isOurs } from './ownership.ts';
import { deletionStartOf, endingOf, latestSince } from './past.ts';
import { type GuardRecord, newRecord, savedFrom } from './record.ts';
import { Definition, type Group } from './views.ts';

const FORGOTTEN = 'unknown';

export interface Scene {
  readonly group: Group | undefined;
  readonly cluster: Cluster;
}

/** The record once its incarnation is gone, going by that one's last state. `undefined` if it was let go in time. */
export async function afterDeletion(record: GuardRecord, scene: Scene): Promise<GuardRecord | undefined> {
  return (await ended(record, scene)).record;
}

/** The same for a CRD that is absent, which may have been installed and deleted again since. */
export async function whileAbsent(known: GuardRecord, ledger: Ledger, scene: Scene): Promise<GuardRecord | undefined> {
  const { record, goneAt = known.incarnation ? undefined : ledger.version } = await ended(known, scene);
  const latest = goneAt === undefined ? undefined : await latestSince(ledger.crd, goneAt, scene.cluster);
  return latest ? endedAs(latest, record && { ...record, isInDoubt: undefined }, scene) : record;
}

async function ended(record: GuardRecord, scene: Scene): Promise<{ record?: GuardRecord; goneAt?: string }> {
  const { definition, incarnation } = record;
  const ending = incarnation && (await endingOf(definition.metadata.name, incarnation, scene.cluster));
  if (ending) return { record: await endedAs(ending.last, record, scene), goneAt: ending.goneAt };
  if (guardOf(definition, scene.group) === 'none') return {};
  if (!incarnation) return { record };
  const lost = record.guard === 'objects' && !incarnation.isStashNoted ? [{ version: FORGOTTEN }] : [];
  return { record: { ...record, incarnation: undefined, isInDoubt: true, stashes: [...record.stashes, ...lost] } };
}

async function endedAs(
  last: Definition,
  record: GuardRecord | undefined,
  scene: Scene,
): Promise<GuardRecord | undefined> {
  const final = await following(last, record, scene);
  return final && !final.isLeaving ? { ...final, incarnation: undefined } : undefined;
}

/** The record that `live` calls for, or `undefined` if it calls for none. */
export async function following(
  live: Definition,
  record: GuardRecord | undefined,
  scene: Scene,
): Promise<GuardRecord | undefined> {
  const wanted = guardOf(live, scene.group);
  // A mistyped label is no reason to drop a guard.
  const guard = isGuard(wanted) ? wanted : record?.guard;
  const isSuccessor = record !== undefined && (!record.incarnation || record.isLeaving);
  const isLeaving = wanted === 'none' && isSuccessor && labelOf(live) === undefined;
  if (!guard || (wanted === 'none' && !isLeaving)) return undefined;

  const fresh = newRecord(live, guard);
  const next = {
    ...fresh,
    ...record,
    guard,
    definition: record && isStillOurs(live) ? withAuthorsOf(record, live) : fresh.definition,
    incarnation: record?.incarnation ?? fresh.incarnation,
    isLeaving: isLeaving || undefined,
  };
  return live.metadata.deletionTimestamp && guard === 'objects' ? withStashNoted(next, live, scene.cluster) : next;
}

/** Gives a recreated CRD's fields back to their managers. Until it is established, the server's own writes would race. */
export async function handBack(live: Definition, { definition }: GuardRecord, cluster: Cluster): Promise<Definition> {
  const saved = definition.metadata.managedFields ?? [];
  if (!isStillOurs(live) || saved.length === 0 || !isEstablished(live) || live.metadata.deletionTimestamp) return live;
  return cluster.patch(Definition, live, {
    metadata: { managedFields: handedBack(live.metadata.managedFields ?? [], saved) },
  });
}

export function isEstablished({ status }: Definition): boolean {
  return status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True') ?? false;
}

function isStillOurs({ metadata: { managedFields = [] } }: Definition): boolean {
  return managedFields.some((entry) => isOurs(entry) && entry.fieldsV1?.['f:spec'] !== undefined);
}

function withAuthorsOf({ definition }: GuardRecord, live: Definition): GuardRecord['definition'] {
  const { metadata, spec } = savedFrom(live);
  return { metadata: { ...metadata, managedFields: definition.metadata.managedFields }, spec };
}

async function withStashNoted(record: GuardRecord, terminating: Definition, cluster: Cluster): Promise<GuardRecord> {
  const { incarnation, stashes } = record;
  if (!incarnation || incarnation.isStashNoted) return record;
  // A version that history no longer has makes a stash too: trying to fill it is what reports the loss.
  const version = (await deletionStartOf(terminating, cluster)) ?? FORGOTTEN;
  return { ...record, incarnation: { ...incarnation, isStashNoted: true }, stashes: [...stashes, { version }] };
}
