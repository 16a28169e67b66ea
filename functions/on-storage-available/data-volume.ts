import { ANNOTATION, controllerOf, FINISHED_MARK, isFinished, refOf } from '../../adapters/cdi/index.ts';
import { blocked, type Cluster, done, type Outcome, type Ref, waiting } from '../../adapters/reconciler/index.ts';
import { adopt } from './claim/adopt.ts';
import { createClaim } from './claim/create.ts';
import { checkStaticVolume, isOnStaticTrial } from './claim/static.ts';
import { isProgress, type Progress } from './progress.ts';
import { sourceOf, tidySources } from './sources/index.ts';
import { publish } from './status.ts';
import { Claim, CLAIM_VERSION, DataVolume } from './views.ts';

export async function reconcileDataVolume(volume: DataVolume, cluster: Cluster): Promise<Outcome> {
  if (volume.metadata.deletionTimestamp) {
    await tidySources(cluster, refOf(volume), volume);
    return done();
  }
  const { isFilling, ...progress } = await advance(volume, cluster);
  await publish(cluster, volume, progress);
  if (!isFilling) await tidySources(cluster, refOf(volume), volume);
  return progress.outcome;
}

export async function tidyUpAfter(gone: Ref, cluster: Cluster): Promise<Outcome> {
  await tidySources(cluster, gone);
  return done();
}

async function advance(volume: DataVolume, cluster: Cluster): Promise<Progress & { isFilling?: boolean }> {
  const found = await cluster.get(Claim, refOf(volume));
  // A new claim wakes the DataVolume again, most often with the news that it is bound.
  if (!found) return createClaim(cluster, volume);
  const isOurs = controllerOf(found)?.uid === volume.metadata.uid;
  if (found.metadata.deletionTimestamp) return whileDeleted(volume, isOurs ? found : undefined);
  const claim = isOurs ? found : await adopt(cluster, volume, found);
  if (isProgress(claim)) return claim;

  if (claim.status?.phase === 'Lost') {
    const message = `PVC ${claim.metadata.name} lost its volume; restore the PV, or delete the PVC to have it filled anew`;
    return { phase: 'Failed', claim, outcome: blocked('ErrClaimLost', message) };
  }
  if (holdsData(volume, claim)) return finish(cluster, volume, claim);
  if (isOnStaticTrial(claim)) return checkStaticVolume(cluster, volume, claim);
  const source = sourceOf(volume);
  if (isProgress(source)) return { ...source, claim, isRefusal: false };
  const progress = await source.fill(cluster, volume, claim);
  const filled = progress.claim && isFinished(progress.claim) ? progress.claim : undefined;
  return filled ? finish(cluster, volume, filled) : { ...progress, isFilling: true };
}

/** CDI finishes some volumes without a mark, and a restore may drop it. Then the DataVolume's word counts. */
function holdsData({ metadata, status }: DataVolume, claim: Claim): boolean {
  if (isFinished(claim) || metadata.annotations?.[ANNOTATION.prePopulated] !== undefined) return true;
  return status?.phase === 'Succeeded' && claim.metadata.annotations?.[CLAIM_VERSION] === undefined;
}

/** Reads no class, profile or PV, so that none of them wakes a finished DataVolume. */
async function finish(cluster: Cluster, volume: DataVolume, found: Claim): Promise<Progress> {
  const { name, annotations } = volume.metadata;
  const populatedFor = found.metadata.annotations?.[ANNOTATION.populatedFor];
  const heldBack = annotations?.[ANNOTATION.populatedFor];
  const marks = { ...(!isFinished(found) && FINISHED_MARK), [ANNOTATION.populatedFor]: populatedFor ?? heldBack };
  const claim = await cluster.patch(Claim, found, { metadata: { annotations: marks } });
  if (populatedFor === name && heldBack === undefined && claim.status?.phase === 'Bound') {
    await cluster.patch(DataVolume, volume, { metadata: { annotations: { [ANNOTATION.prePopulated]: name } } });
  }
  return { phase: 'Succeeded', claim, outcome: done() };
}

function whileDeleted({ metadata, status }: DataVolume, claim: Claim | undefined): Progress {
  const message = `PVC ${metadata.name} is being deleted; a new one follows once no pod uses it`;
  const outcome = waiting('ErrResourceMarkedForDeletion', message, { event: 'Warning' });
  return { phase: status?.phase, claim, outcome, isRefusal: !claim };
}
