import pMap from 'p-map';
import { type Cluster, done, failed, type Outcome, waiting } from '../../../adapters/reconciler/index.ts';
import { type Ledger, Overtaken } from '../ledger.ts';
import type { GuardRecord, Stash } from '../record.ts';
import { type Definition, type DefinitionSpec, Heading } from '../views.ts';
import type { CustomObject } from './kind.ts';
import { Owners } from './owners.ts';
import { type Revival, revive } from './revive.ts';
import { keepOnly, partsOf } from './stash.ts';

const CONCURRENCY = 8;
/** Keeps a pass well inside its deadline, and its reply small. The next pass goes on at once. */
const RESTORED_PER_PASS = 1000;
/** Neither the objects nor the stash of another CRD, where an owner may be, are watched. */
const RECHECK_SECONDS = 10;

/** Empties a record's stashes into the live CRD. The newest goes first, so of two copies of an object the later wins. */
export async function restoreObjects(live: Definition, ledger: Ledger, record: GuardRecord): Promise<Outcome> {
  const { cluster } = ledger;
  const all: Revival[] = [];
  for (const stash of record.stashes.toReversed()) {
    let revivals = await drain(stash, live, cluster);
    // The first round has made every object, so the second finds each owner.
    if (revivals?.some(({ is }) => is === 'awaiting')) {
      const again = await drain(stash, live, cluster);
      revivals = again && [...revivals.filter(hasLeft), ...again];
    }
    if (!revivals)
      return waiting('Restoring', 'its objects are being restored', { event: 'none', requeueAfterSeconds: 0 });
    all.push(...revivals);
    if (revivals.every(hasLeft))
      record = await ledger.save({ ...record, stashes: record.stashes.filter((each) => each !== stash) });
  }
  const outcome = outcomeOf(all);
  if (outcome.state === 'done')
    await cluster.event(live, { type: 'Normal', reason: 'ObjectsRestored', message: 'Its objects are back' });
  return outcome;
}

/** Tries each object of a stash once. `undefined` if the pass has done its share before the end. */
async function drain(stash: Stash, live: Definition, cluster: Cluster): Promise<Revival[] | undefined> {
  const { name, uid } = live.metadata;
  const owners = new Owners(cluster);
  const closedNamespaces = new Map<string | undefined, Revival>();
  const attempt = async (object: CustomObject): Promise<Revival> => {
    const { namespace } = object.metadata;
    const revival =
      closedNamespaces.get(namespace) ?? (await revive(object, live.spec as DefinitionSpec, owners, cluster));
    if (revival.is === 'refused' && revival.isForNamespace) closedNamespaces.set(namespace, revival);
    return revival;
  };
  const all: Revival[] = [];
  for await (const part of partsOf(name, stash, cluster)) {
    if (all.filter(hasLeft).length >= RESTORED_PER_PASS) return undefined;
    const revivals = await pMap(part.objects, attempt, { concurrency: CONCURRENCY });
    // An object made just after a second deletion began is in no later stash, so this copy of it has to stay.
    const now = await cluster.get(Heading, { name });
    if (now?.metadata.uid !== uid || now.metadata.deletionTimestamp) throw new Overtaken();
    await keepOnly(
      part.objects.filter((_object, at) => !hasLeft(revivals[at])),
      part,
      cluster,
    );
    all.push(...revivals);
  }
  return all;
}

function hasLeft(revival: Revival | undefined): boolean {
  return revival?.is === 'restored' || revival?.is === 'present';
}

function outcomeOf(revivals: readonly Revival[]): Outcome {
  const reasons = (wanted: Revival['is']): string[] =>
    revivals.flatMap((each) => (each.is === wanted && 'why' in each ? each.why : []));
  const count = (wanted: Revival['is']): number => revivals.filter(({ is }) => is === wanted).length;
  const [refused, awaiting, terminating] = [reasons('refused'), reasons('awaiting'), reasons('terminating')];
  if (refused[0])
    return failed(
      'RestoreRefused',
      `${refused.length} of its objects stay in the stash and will be tried again; ${refused[0]}`,
    );
  if (count('raced') > 0)
    return failed('Conflict', 'objects changed while they were being restored', { event: 'none' });
  if (terminating[0])
    return waiting('ObjectTerminating', terminating[0], { event: 'Warning', requeueAfterSeconds: RECHECK_SECONDS });
  if (awaiting[0]) return waiting('OwnerNotRestored', awaiting[0], { requeueAfterSeconds: RECHECK_SECONDS });
  return done({
    reason: 'ObjectsRestored',
    message: `${count('restored')} restored, ${count('present')} found present`,
  });
}
