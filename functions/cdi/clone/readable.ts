/** The claim that a copy's sender reads: the source itself, or a snapshot restored on its own storage. */
import type { Cluster, Resource } from '../../../adapters/reconciler/index.ts';
import { held, isStep, type Order, type Step, temporaryClaim, type TemporaryPlan } from '../fill/index.ts';
import { ANNOTATION, modeOf, requestOf, SNAPSHOT_GROUP, StorageClass } from '../index.ts';
import {
  type CloneSource,
  factsOf,
  usedBytesOf,
  whyClaimNotReady,
  whySnapshotNotReady,
  withoutSource,
} from './source.ts';
import { SourceClaim, SourceSnapshot } from './views.ts';

export interface Readable {
  readonly claim: Pick<SourceClaim, keyof Resource | 'spec'>;
  readonly bytes: number;
  /** Why it should not be read now. */
  readonly obstacle?: Step;
}

export async function readableOf(cluster: Cluster, order: Order, source: CloneSource): Promise<Readable | Step> {
  if (source.kind === 'PersistentVolumeClaim') return original(cluster, source);
  const plan = (): Promise<TemporaryPlan | Step> => planRestore(cluster, order, source);
  const restored = await temporaryClaim(
    cluster,
    order,
    { phase: 'SnapshotClone', filledFrom: source.kind, plan },
    'tmp-source-pvc',
  );
  if (isStep(restored)) return restored;
  const { claim } = restored;
  return { claim, bytes: Number(claim.metadata.annotations?.[ANNOTATION.sourceBytes] ?? requestOf(claim.spec)) };
}

/** Why a copy should not begin. Nothing is made for one until then. */
export async function whyNotReadable(cluster: Cluster, source: CloneSource): Promise<Step | undefined> {
  if (source.kind === 'VolumeSnapshot') {
    const snapshot = await cluster.get(SourceSnapshot, source);
    return snapshot ? whySnapshotNotReady(snapshot, 'SnapshotClone') : withoutSource(source);
  }
  const readable = await original(cluster, source);
  return isStep(readable) ? readable : readable.obstacle;
}

async function original(cluster: Cluster, source: CloneSource): Promise<Readable | Step> {
  const claim = await cluster.get(SourceClaim, source);
  if (!claim) return withoutSource(source);
  return { claim, bytes: usedBytesOf(claim), obstacle: await whyClaimNotReady(cluster, claim, 'HostClone') };
}

async function planRestore(cluster: Cluster, order: Order, source: CloneSource): Promise<TemporaryPlan | Step> {
  const snapshot = await cluster.get(SourceSnapshot, source);
  if (!snapshot) return withoutSource(source);
  const facts = whySnapshotNotReady(snapshot, 'SnapshotClone') ?? (await factsOf(cluster, snapshot));
  if (isStep(facts)) return facts;
  const storageClass = (await cluster.list(StorageClass)).find(({ provisioner }) => provisioner === facts.driver);
  if (!storageClass) {
    const message = `VolumeSnapshot ${source.name} cannot be restored: create a StorageClass whose provisioner is ${facts.driver}`;
    return held('Error', 'NoStorageClass', message);
  }
  return {
    storage: {
      storageClassName: storageClass.metadata.name,
      accessModes: ['ReadWriteOnce'],
      volumeMode: modeOf(facts.volumeMode ?? order.claim.spec?.volumeMode),
    },
    bytes: facts.bytes || order.bytes,
    sourceBytes: facts.bytes,
    dataSourceRef: { apiGroup: SNAPSHOT_GROUP, kind: source.kind, name: source.name },
  };
}
