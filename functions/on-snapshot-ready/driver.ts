/** The `snapshot` and `csi-clone` strategies: the driver fills the temporary claim, which is then grown. */
import type { Cluster, Seen } from '../../adapters/reconciler/index.ts';
import {
  type CloneSource,
  type CloneWishes,
  driverFor,
  fullBytesOf,
  snapshotClassFor,
  SourceClaim,
  SourceSnapshot,
  usedBytesOf,
  whyClaimNotReady,
  whyInUse,
  whySnapshotNotReady,
  withoutSource,
} from '../cdi/clone/index.ts';
import {
  held,
  isFromOther,
  isStep,
  type Marked,
  marksFor,
  type Order,
  type Source,
  type Step,
  type TemporaryClaim,
  temporaryName,
  type TemporaryPlan,
  working,
} from '../cdi/fill/index.ts';
import { ANNOTATION, bytesOf, CDI_LABELS, requestOf, SNAPSHOT_GROUP } from '../cdi/index.ts';
import { grow, growJobs } from './grow.ts';
import { copyIfOutOfReach, copyIfSourceOutOfReach } from './strategy.ts';
import { TemporarySnapshot } from './views.ts';

type Snapshot = Seen<typeof TemporarySnapshot>;

export function driverSource(wishes: CloneWishes, strategy: 'snapshot' | 'csi-clone'): Source {
  const { source, preallocation } = wishes;
  const plan = strategy === 'csi-clone' ? planClone : source.kind === 'VolumeSnapshot' ? planRestore : planSnapshot;
  return {
    ...source,
    preallocation,
    tasks: [growJobs.task],
    temporary: {
      phase: strategy === 'snapshot' ? 'SnapshotClone' : 'CSIClone',
      filledFrom: strategy === 'snapshot' ? 'VolumeSnapshot' : 'PersistentVolumeClaim',
      plan: (cluster, order) => plan(cluster, source, order),
      isOutdated: strategy === 'csi-clone' ? isCloneOutdated : undefined,
    },
    write: async (cluster, order, writable) =>
      (await copyIfOutOfReach(cluster, order, writable.volume)) ??
      grow(cluster, order, writable, wishes.priorityClassName),
  };
}

async function planClone(cluster: Cluster, source: CloneSource, order: Order): Promise<TemporaryPlan | Step> {
  const claim = await cluster.get(SourceClaim, source);
  if (!claim) return withoutSource(source);
  const plan = {
    bytes: fullBytesOf(claim),
    sourceBytes: usedBytesOf(claim),
    sourceUid: claim.metadata.uid,
    dataSourceRef: { kind: source.kind, name: source.name },
  };
  return (
    (await whyClaimNotReady(cluster, claim, 'CSIClone')) ??
    (await copyIfSourceOutOfReach(cluster, order, claim)) ??
    (await whyInUse(cluster.live, claim, 'CSIClone')) ??
    plan
  );
}

/** A provisioner refuses for good a clone that is smaller than its source has since become. */
async function isCloneOutdated(cluster: Cluster, { source }: Order, temporary: TemporaryClaim): Promise<boolean> {
  const claim = await cluster.get(SourceClaim, source);
  if (!claim) return false;
  return (
    isOfEarlier(claim, temporary) || (!temporary.spec?.volumeName && requestOf(temporary.spec) < fullBytesOf(claim))
  );
}

/** A driver finds its source by name, so what was asked of a PVC that has been replaced may be of the next, still empty. */
function isOfEarlier(claim: SourceClaim, { metadata }: Marked): boolean {
  return (metadata.annotations?.[ANNOTATION.sourceUid] ?? claim.metadata.uid) !== claim.metadata.uid;
}

async function planRestore(cluster: Cluster, source: CloneSource, order: Order): Promise<TemporaryPlan | Step> {
  const snapshot = await cluster.get(SourceSnapshot, source);
  if (!snapshot) return withoutSource(source);
  return whySnapshotNotReady(snapshot, 'SnapshotClone') ?? restoring(order, snapshot);
}

async function planSnapshot(cluster: Cluster, source: CloneSource, order: Order): Promise<TemporaryPlan | Step> {
  const ref = { namespace: source.namespace, name: temporaryName('tmp-snapshot', order.claim) };
  const snapshot =
    (await cluster.get(TemporarySnapshot, ref)) ?? (await takeSnapshot(cluster, source, order, ref.name));
  if (isStep(snapshot)) return snapshot;
  // Once it has been taken, the snapshot does without its source.
  const claim = await cluster.get(SourceClaim, source);
  if (
    snapshot.metadata.deletionTimestamp ??
    (isFromOther(snapshot, source) || (claim && isOfEarlier(claim, snapshot)))
  ) {
    await cluster.delete(TemporarySnapshot, snapshot);
    return working('Snapshot', `waiting for the earlier VolumeSnapshot ${ref.name} to be deleted`);
  }
  const phase = snapshot.status?.creationTime ? 'SnapshotClone' : 'Snapshot';
  const obstacle = whySnapshotNotReady(snapshot, phase, 'delete it to have another taken');
  // That our own snapshot takes a while is no news.
  if (obstacle?.reason === 'SnapshotNotReady') return { ...obstacle, event: 'none' };
  return obstacle ?? { ...restoring(order, snapshot), ...(claim && { sourceBytes: usedBytesOf(claim) }) };
}

async function takeSnapshot(
  cluster: Cluster,
  source: CloneSource,
  order: Order,
  name: string,
): Promise<Snapshot | Step> {
  const claim = await cluster.get(SourceClaim, source);
  if (!claim) return withoutSource(source);
  const obstacle =
    (await whyClaimNotReady(cluster, claim, 'Snapshot')) ?? (await copyIfSourceOutOfReach(cluster, order, claim));
  if (obstacle) return obstacle;
  const driver = driverFor({ ...order, annotations: order.claim.metadata.annotations });
  const className =
    (await snapshotClassFor(cluster, driver, order.profile?.status?.snapshotClass)) ??
    (await snapshotClassFor(cluster, driver));
  if (!className)
    return held('Error', 'NoVolumeSnapshotClass', `create a VolumeSnapshotClass for the driver ${driver}`);

  const inUse = await whyInUse(cluster.live, claim, 'Snapshot');
  if (inUse) return inUse;

  const message = `VolumeSnapshotClass ${className} is selected`;
  await cluster.event(order.target, { type: 'Normal', reason: 'VolumeSnapshotClassSelected', message });
  const { namespace } = source;
  const { labels, annotations } = marksFor(order, namespace);
  await cluster.confirm();
  const made = await cluster.create(TemporarySnapshot, {
    metadata: {
      namespace,
      name,
      labels: { ...CDI_LABELS, ...labels },
      annotations: { ...annotations, [ANNOTATION.sourceUid]: claim.metadata.uid },
    },
    spec: { volumeSnapshotClassName: className, source: { persistentVolumeClaimName: source.name } },
  });
  return made ?? working('Snapshot', `taking VolumeSnapshot ${name}`);
}

function restoring(order: Order, { kind, metadata, status }: Snapshot | SourceSnapshot): TemporaryPlan {
  const sourceBytes = bytesOf(status?.restoreSize) ?? 0;
  return {
    bytes: sourceBytes || order.bytes,
    sourceBytes,
    dataSourceRef: { apiGroup: SNAPSHOT_GROUP, kind, name: metadata.name },
  };
}
