/** The two ways from a source into the tenant's claim. */
import { type Cluster, finalizerPatch, hasFinalizer } from '../../../adapters/reconciler/index.ts';
import {
  ANNOTATION,
  FINALIZER,
  FINISHED_MARK,
  isFinished,
  labelOf,
  modeOf,
  overheadOf,
  refOf,
  waitsForConsumer,
} from '../index.ts';
import { LikelyClaimUser } from '../job/views.ts';
import { bindByJob, bindJobs } from './binding.ts';
import { marksFor } from './marks.ts';
import { acceptIfNew } from './new-device.ts';
import type { Order, Writable, Written } from './order.ts';
import { isHeldBy, originOf, proofOf, recordFilled, volumeNamedBy } from './proof.ts';
import { isStep, type Step, stopped, working } from './step.ts';
import { temporaryClaim } from './temporary.ts';
import { isPastFilling } from './tidy.ts';
import { Claim, TemporaryClaim, Volume } from './views.ts';

/** Anyone may have written to the tenant's volume, so the Job looks before it writes. Resolves with the filled PV. */
export async function fillDirectly(cluster: Cluster, order: Order): Promise<Volume | Step> {
  const { claim, proof } = order;
  if (!proof.volume) return bindByJob(cluster, order, claim, { phase: 'Pending' });
  if (waitsForConsumer(order.storageClass)) await bindJobs.remove(cluster, refOf(claim));
  const written = await order.source.write(cluster, order, writable(cluster, order, { claim, volume: proof.volume }));
  if (isStep(written)) {
    const isNew = await acceptIfNew(cluster, claim, proof.volume, written);
    return isNew ? working(order.source.temporary.phase, "the volume is new, and what it holds is nobody's") : written;
  }
  await describe(cluster, order, written);
  return recordFilled(cluster, proof.volume, claim);
}

/** No pod can start on the tenant's claim meanwhile, since it is bound only to the volume that is full. */
export async function fillAndHandOver(cluster: Cluster, order: Order): Promise<Step> {
  const temporary = await temporaryClaim(cluster, order, order.source.temporary, 'tmp-pvc');
  if (isStep(temporary)) return temporary;
  const { claim, volume } = temporary;
  if (volume && !isFinished(claim)) {
    const written = await order.source.write(cluster, order, writable(cluster, order, { claim, volume }));
    if (isStep(written)) return written;
    await describe(cluster, order, written);
    const finalizers = finalizerPatch(claim, FINALIZER.temporaryClaim, false);
    await cluster.patch(TemporaryClaim, claim, { metadata: { annotations: FINISHED_MARK, ...finalizers } });
    return handOver(cluster, claim, order.claim, order.isClone);
  }
  return handOver(cluster, claim, order.claim);
}

/** One write to the PV. Kubernetes then binds it to the tenant's claim, and the temporary one turns Lost. */
export async function handOver(
  cluster: Cluster,
  temporary: TemporaryClaim,
  claim: Claim,
  isConfirmed = false,
): Promise<Step> {
  const volume = await volumeNamedBy(cluster, temporary);
  const binding = working('Rebind', `waiting for ${labelOf(claim)} to be bound`);
  if (volume && isHeldBy(volume, claim)) return binding;
  if (!volume || !isHeldBy(volume, temporary)) {
    const message = `the volume of ${labelOf(temporary)} is gone or belongs to another claim; delete PVC ${claim.metadata.name} to start again`;
    return stopped('RebindRefused', message);
  }
  const { namespace, name } = refOf(temporary);
  const [user] = await cluster.list(LikelyClaimUser, { namespace, keys: { claim: name } });
  if (user) return working('Rebind', `waiting for pod ${user.metadata.name} to stop using ${labelOf(temporary)}`);

  const live = isConfirmed ? claim : await cluster.live.get(Claim, refOf(claim));
  const { uid, resourceVersion, deletionTimestamp } = live?.metadata ?? {};
  if (uid !== claim.metadata.uid || deletionTimestamp) return binding;
  await cluster.patch(Volume, volume, {
    metadata: { annotations: { [ANNOTATION.filledFor]: uid } },
    spec: { claimRef: { ...refOf(claim), uid, resourceVersion } },
  });
  return binding;
}

/** The data's labels overwrite none of the tenant's. */
async function describe(
  cluster: Cluster,
  { claim, isClone }: Order,
  { labels = {}, annotations = {} }: Written,
): Promise<void> {
  // A source is read by name, so what was cloned counts only if that is still the same object.
  if (isClone) await cluster.confirm();
  const metadata = {
    labels: Object.keys(labels).length > 0 ? { ...labels, ...claim.metadata.labels } : undefined,
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  if (metadata.labels ?? metadata.annotations) await cluster.patch(Claim, claim, { metadata });
}

function writable(cluster: Cluster, order: Order, { claim, volume }: Pick<Writable, 'claim' | 'volume'>): Writable {
  const { target, config, isDirect } = order;
  const { namespace, name } = refOf(claim);
  const { uid } = claim.metadata;
  const isAllowed = order.claim.metadata.annotations?.[ANNOTATION.overwrite] === 'true';
  return {
    claim,
    volume,
    destination: {
      volumeMode: modeOf(claim.spec?.volumeMode),
      sizeBytes: order.bytes,
      filesystemOverhead: overheadOf(config, claim.spec?.storageClassName),
      preallocation: order.source.preallocation,
      claimUid: uid,
      overwrite: isAllowed || (!isDirect && originOf(volume, claim) === 'provisioned'),
      newDevice: volume.metadata.annotations?.[ANNOTATION.newDevice],
    },
    run: {
      namespace,
      target,
      marks: marksFor(order, namespace),
      config,
      subjectUid: uid,
      podLabels: order.claim.metadata.labels,
      volumes: [{ name: 'volume', persistentVolumeClaim: { claimName: name } }],
      writesTo: claim,
      givesWay: isDirect,
      async isStillWanted() {
        // The consent may have been withdrawn.
        if (isAllowed) await cluster.confirm();
        return isDirect ? isStillUnfilled(cluster.live, order) : isStillTemporary(cluster.live, claim);
      },
    },
  };
}

async function isStillUnfilled(cluster: Cluster, { filler, claim }: Order): Promise<boolean> {
  const live = await cluster.get(Claim, refOf(claim));
  if (live?.metadata.uid !== claim.metadata.uid || isPastFilling(filler, live)) return false;
  return hasFinalizer(live, filler.finalizer) && (await proofOf(cluster, live)).contents !== 'filled';
}

async function isStillTemporary(cluster: Cluster, claim: Writable['claim']): Promise<boolean> {
  const live = await cluster.get(TemporaryClaim, refOf(claim));
  return live?.metadata.uid === claim.metadata.uid && !live.metadata.deletionTimestamp && !isFinished(live);
}
