import {
  blocked,
  type Cluster,
  defineFunction,
  done,
  failed,
  type Outcome,
  type Ref,
  type Resource,
} from '../../adapters/reconciler/index.ts';
import { afterDeletion, following, handBack, type Scene, whileAbsent } from './follow.ts';
import { enrolGroup } from './groups.ts';
import { groupMapName, guardOf, invalidLabelMessage, labelOf } from './guard.ts';
import { Ledger, Overtaken } from './ledger.ts';
import { bringBackObjects } from './objects/index.ts';
import { missedRecord } from './past.ts';
import type { GuardRecord } from './record.ts';
import { recreate, reportDoubt } from './recreate.ts';
import { awaitRemoval } from './terminating.ts';
import { Definition, Group, Heading, Labelled, NAME, RecordMap, StashPart } from './views.ts';

export default defineFunction({
  name: NAME,
  reconcilers: [
    {
      target: Labelled,
      namedBy: [{ view: RecordMap, name: 'crd' }],
      reconcile: ({ metadata }: Resource, cluster) => keepGuard(metadata, cluster),
      absent: keepGuard,
    },
    { target: Group, reconcile: enrolGroup },
  ],
  reads: [Heading],
  writes: [
    [Definition, 'create', 'patch'],
    [RecordMap, 'create', 'patch', 'delete'],
  ],
  unwatched: [
    [StashPart, 'get', 'create', 'patch', 'delete'],
    [Heading, 'watch'],
    [RecordMap, 'watch'],
  ],
});

async function keepGuard({ name }: Ref, cluster: Cluster): Promise<Outcome> {
  // The record is read first, so that a write to it which holds was decided on a CRD no older than it.
  const ledger = await Ledger.open(name, cluster);
  const live = await cluster.get(Definition, { name });
  const scene = { group: await cluster.get(Group, { name: groupMapName(name) }), cluster };
  if (ledger.damage && (ledger.damage.isNewer || !live)) return blocked('RecordUnreadable', ledger.damage.message);

  let record = ledger.record ?? (live ? undefined : await missedRecord(name, cluster));
  if (record && !live) record = await whileAbsent(record, ledger, scene);
  else if (record && live?.metadata.uid !== record.incarnation?.uid) record = await afterDeletion(record, scene);
  try {
    if (live) return await whilePresent(live, ledger, record, scene);
    return record ? await recreate(ledger, await ledger.save(record), cluster) : await letGo(ledger);
  } catch (error) {
    if (error instanceof Overtaken) return failed('Conflict', 'it changed during the pass', { event: 'none' });
    throw error;
  }
}

async function whilePresent(
  found: Definition,
  ledger: Ledger,
  earlier: GuardRecord | undefined,
  scene: Scene,
): Promise<Outcome> {
  const { group, cluster } = scene;
  const live = earlier ? await handBack(found, earlier, cluster) : found;
  const wanted = await following(live, earlier, scene);
  const invalid =
    guardOf(live, group) === 'invalid' && blocked('InvalidGuard', invalidLabelMessage(labelOf(live) ?? labelOf(group)));
  if (!wanted) return invalid || letGo(ledger);

  const record = await reportDoubt(live, ledger, wanted);
  const objects = await bringBackObjects(live, ledger, record);
  if (objects && objects.state !== 'done') return objects;
  if (live.metadata.deletionTimestamp) return awaitRemoval(live, cluster);
  if (record.isLeaving) return leave(live, ledger);
  return invalid || (objects ?? done());
}

/** A live CRD is never overwritten, not even to put the label back. */
async function leave(live: Definition, ledger: Ledger): Promise<Outcome> {
  const message = `Someone made it again without its guard label, so it is no longer guarded: run "reflex guard add ${ledger.crd}"`;
  await ledger.cluster.event(live, { type: 'Warning', reason: 'ReplacedUnguarded', message });
  return letGo(ledger);
}

async function letGo(ledger: Ledger): Promise<Outcome> {
  const reason = ledger.record ? 'LetGo' : 'NotGuarded';
  await ledger.erase();
  return done({ reason });
}
