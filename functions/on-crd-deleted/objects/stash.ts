// A stash is the objects that one deletion took, in numbered Secrets. docs/compatibility.md describes the format.
import { stringifyExactly } from '../../../adapters/kubernetes/exact-json.ts';
import { type Cluster, HistoryGone } from '../../../adapters/reconciler/index.ts';
import { Ledger } from '../ledger.ts';
import { pack, shortName, unpack } from '../packing.ts';
import { isRemembered } from '../past.ts';
import { FORMAT_VERSION, type GuardRecord, type Stash } from '../record.ts';
import { type Definition, RECORD_LABEL, StashPart } from '../views.ts';
import { type CustomObject, nameOf, objectsView } from './kind.ts';

const OBJECTS_KEY = 'objects.json.gz';
const PART_OBJECTS = 250;
const PART_BYTES = 900_000;
/** A Secret holds 1 MiB. This is that, less a margin, in base64. */
const MAX_PACKED_LENGTH = 1_390_000;

export interface Part {
  readonly secret: StashPart;
  readonly objects: readonly CustomObject[];
}

/** Copies into Secrets whatever is still in the cluster's history alone. */
export async function fillStashes(live: Definition, ledger: Ledger, record: GuardRecord): Promise<GuardRecord> {
  for (const stash of record.stashes.filter(({ parts }) => parts === undefined)) {
    const parts = await fill(stash, live, ledger, record);
    const stashes = record.stashes.flatMap((each) => (each !== stash ? each : parts > 0 ? { ...stash, parts } : []));
    record = await ledger.save({ ...record, stashes }).catch(async (error: unknown) => {
      await removeIfUnwanted({ ...stash, parts }, ledger);
      throw error;
    });
  }
  return record;
}

/** The parts that are left. */
export async function* partsOf(crd: string, { version, parts = 0 }: Stash, cluster: Cluster): AsyncGenerator<Part> {
  for (let index = 0; index < parts; index++) {
    const secret = await cluster.unwatched.get(StashPart, { name: partName(crd, version, index) });
    if (!secret) continue;
    const format = Buffer.from(secret.data?.version ?? '', 'base64').toString();
    if (format !== FORMAT_VERSION)
      throw new Error(`the stash ${secret.metadata.name} has format "${format}": upgrade kube-reflex`);
    yield { secret, objects: unpack(secret.data?.[OBJECTS_KEY]) as CustomObject[] };
  }
}

export async function keepOnly(
  kept: readonly CustomObject[],
  { secret, objects }: Part,
  cluster: Cluster,
): Promise<void> {
  if (kept.length === 0) await cluster.unwatched.delete(StashPart, secret);
  else if (kept.length < objects.length)
    await cluster.unwatched.patch(StashPart, secret, { data: { [OBJECTS_KEY]: pack(kept) } });
}

/** The same list always makes the same parts, so a pass that was killed or is racing only repeats itself. */
async function fill(
  { version }: Stash,
  live: Definition,
  ledger: Ledger,
  { definition }: GuardRecord,
): Promise<number> {
  const { cluster, crd } = ledger;
  const warn = (reason: string, message: string): Promise<void> =>
    cluster.event(live, { type: 'Warning', reason, message });
  let parts = 0;
  try {
    // Asked of the CRD first: without its role, the list would be refused for ever and never say that it is too late.
    if (!(await isRemembered(crd, version, cluster))) throw new HistoryGone();
    for await (const objects of batches(cluster.unwatched.listAt(objectsView(definition.spec), version))) {
      const packed = pack(objects);
      if (packed.length > MAX_PACKED_LENGTH) {
        await warn(
          'ObjectTooLarge',
          `${objects.map(nameOf).join()} is over 1 MiB compressed, and cannot be brought back`,
        );
        continue;
      }
      await cluster.unwatched.create(StashPart, {
        metadata: {
          name: partName(crd, version, parts++),
          labels: { [RECORD_LABEL]: 'stash' },
          ownerReferences: [ledger.asOwner],
        },
        type: 'kube-reflex.dev/stash',
        data: { version: Buffer.from(FORMAT_VERSION).toString('base64'), [OBJECTS_KEY]: packed },
      });
    }
  } catch (error) {
    if (!(error instanceof HistoryGone)) throw error;
    // An earlier pass may have got further before it was killed.
    while (await cluster.unwatched.get(StashPart, { name: partName(crd, version, parts) })) parts++;
    const rescued = parts > 0 ? 'Only those already stashed come back' : 'The definition comes back alone';
    await warn(
      'HistoryGone',
      `The cluster's history no longer reaches back to the deletion, so the objects cannot be read. ${rescued}; restore the rest from a backup.`,
    );
  }
  return parts;
}

async function* batches(objects: AsyncIterable<CustomObject>): AsyncGenerator<CustomObject[]> {
  let batch: CustomObject[] = [];
  let bytes = 0;
  for await (const object of objects) {
    if (object.metadata.deletionTimestamp) continue;
    const size = Buffer.byteLength(stringifyExactly(object));
    if (batch.length === PART_OBJECTS || (batch.length > 0 && bytes + size > PART_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(object);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}

/** A pass that stalled may have made parts anew after another had used them up. Secrets are never listed, so only it knows. */
async function removeIfUnwanted(stash: Stash, { crd, cluster }: Ledger): Promise<void> {
  const { record } = await Ledger.open(crd, cluster);
  if (record?.stashes.some(({ version }) => version === stash.version)) return;
  for await (const part of partsOf(crd, stash, cluster)) await keepOnly([], part, cluster);
}

function partName(crd: string, version: string, index: number): string {
  return `stash.${shortName(crd)}.${version}-${index}`;
}
