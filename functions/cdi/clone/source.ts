/** Whether a source can be cloned now. Each wait names what it waits for, and has read just that. */
import { type Cluster, type Resource, waiting } from '../../../adapters/reconciler/index.ts';
import { held, type Phase, proofOf, type SourceName, type Step } from '../fill/index.ts';
import {
  ANNOTATION,
  bytesOf,
  capacityOf,
  CDI_GROUP,
  controllerOf,
  labelOf,
  refOf,
  requestOf,
  writersOf,
} from '../index.ts';
import { SnapshotContent, type SourceClaim, SourceOwner, type SourceSnapshot } from './views.ts';

const MAX_NAMED_PODS = 5;

type Snapshot = Resource & Pick<SourceSnapshot, 'status'>;

export interface CloneSource extends SourceName {
  readonly kind: 'PersistentVolumeClaim' | 'VolumeSnapshot';
}

export interface SnapshotFacts {
  readonly driver: string;
  /** Older snapshots do not tell. */
  readonly volumeMode?: string;
  /** 0 if the driver does not tell. */
  readonly bytes: number;
}

export function withoutSource({ kind, name }: CloneSource): Step {
  return held(
    'Pending',
    'CloneWithoutSource',
    `The source ${kind === 'VolumeSnapshot' ? 'snapshot' : 'pvc'} ${name} doesn't exist`,
  );
}

/** A disk fills what was requested, even where the volume turned out larger. */
export function usedBytesOf(claim: SourceClaim): number {
  return Math.min(requestOf(claim.spec), capacityOf(claim));
}

/** What a driver's clone must request. A claim that was enlarged keeps its old capacity until it is next mounted. */
export function fullBytesOf(claim: SourceClaim): number {
  return Math.max(requestOf(claim.spec), capacityOf(claim));
}

export function whyUnbound(claim: SourceClaim, phase: Phase): Step | undefined {
  if (claim.metadata.deletionTimestamp) return held(phase, 'CloneWithoutSource', `${labelOf(claim)} is being deleted`);
  if (claim.status?.phase === 'Bound' && capacityOf(claim) > 0) return undefined;
  return { ...waiting('CloneSourceNotReady', `waiting for ${labelOf(claim)} to be bound`), phase };
}

/** A claim is ready when it is bound, filled, and no pod can write to it. */
export async function whyClaimNotReady(cluster: Cluster, claim: SourceClaim, phase: Phase): Promise<Step | undefined> {
  return whyUnbound(claim, phase) ?? (await whyUnfilled(cluster, claim, phase)) ?? whyInUse(cluster, claim, phase);
}

export function whySnapshotNotReady(snapshot: Snapshot, phase: Phase, remedy?: string): Step | undefined {
  const label = labelOf(snapshot);
  if (snapshot.metadata.deletionTimestamp) return held(phase, 'CloneWithoutSource', `${label} is being deleted`);
  if (snapshot.status?.readyToUse) return undefined;
  const { error } = snapshot.status ?? {};
  if (!error) return { ...waiting('SnapshotNotReady', `waiting for ${label} to be ready to use`), phase };
  // The snapshot controller keeps trying, and takes the error back if it succeeds.
  const message = `${label} has failed: ${error.message ?? 'no cause is given'}`;
  return held('Error', 'SnapshotFailed', remedy ? `${message}; ${remedy}` : message);
}

/** Some of these are known before the snapshot is ready. */
export async function factsOf(cluster: Cluster, snapshot: SourceSnapshot): Promise<SnapshotFacts | Step> {
  const { boundVolumeSnapshotContentName: name = '', restoreSize, readyToUse, error } = snapshot.status ?? {};
  const notReady = whySnapshotNotReady(snapshot, 'Pending');
  if (notReady && (error || !name || restoreSize === undefined)) return notReady;
  const { driver, sourceVolumeMode } = (await cluster.get(SnapshotContent, { name }))?.spec ?? {};
  if (!driver) {
    const message = `the VolumeSnapshotContent of ${labelOf(snapshot)} does not exist`;
    return held(readyToUse ? 'Error' : 'Pending', 'SnapshotContentMissing', message);
  }
  const volumeMode = sourceVolumeMode ?? snapshot.metadata.annotations?.[ANNOTATION.sourceVolumeMode];
  return { driver, volumeMode, bytes: bytesOf(restoreSize) ?? 0 };
}

async function whyUnfilled(cluster: Cluster, claim: SourceClaim, phase: Phase): Promise<Step | undefined> {
  const notReady = (message: string): Step => ({ ...waiting('CloneSourceNotReady', message), phase });
  const owner = controllerOf(claim);
  const { namespace, name } = refOf(claim);
  if (owner?.kind === 'DataVolume' && owner.apiVersion.startsWith(`${CDI_GROUP}/`)) {
    const volume = await cluster.get(SourceOwner, { namespace, name: owner.name });
    if (volume?.status?.phase === 'Succeeded') return undefined;
    return notReady(`waiting for DataVolume ${namespace}/${owner.name} to fill the source`);
  }
  const { contents } = await proofOf(cluster, claim);
  if (contents === 'filled' || contents === 'unknown') return undefined;
  const advice = `to clone it as it is, annotate it with ${ANNOTATION.populatedFor}=${name}`;
  return notReady(`waiting for ${labelOf(claim)} to be filled; ${advice}`);
}

/** Ask `cluster.live` just before a driver or a Job is set to read the claim: its pod may be newer than the cache. */
export async function whyInUse(cluster: Cluster, claim: Resource, phase: Phase): Promise<Step | undefined> {
  const writers = (await writersOf(cluster, claim)).map(({ metadata }) => metadata.name);
  if (writers.length === 0) return undefined;
  const more = writers.length > MAX_NAMED_PODS ? ' and others' : '';
  const pods = `${writers.length > 1 ? 'pods' : 'pod'} ${writers.slice(0, MAX_NAMED_PODS).join(', ')}${more}`;
  return held(phase, 'CloneSourceInUse', `waiting for ${pods} to stop using ${labelOf(claim)}`);
}
