/** The one way to fill a claim. Only the source differs between an import, a blank disk and a clone. */
import { addFinalizer, type Cluster, hasFinalizer, type Outcome } from '../../../adapters/reconciler/index.ts';
import {
  ANNOTATION,
  isFinished,
  LABEL,
  labelOf,
  minimumOf,
  newerFormatOf,
  populatorOf,
  refOf,
  refusedWrite,
  requestOf,
  type Storage,
  storageOf,
  StorageProfile,
  waitsForConsumer,
} from '../index.ts';
import { awaitsConsumer, awaitStaticVolume, bindJobs, unbound } from './binding.ts';
import { isMadeFor, isTemporaryName } from './marks.ts';
import { noteUnbound } from './new-device.ts';
import type { Fill, Order, Plan, Source } from './order.ts';
import { isFilledFor, proofOf, recordFilled, recordFilling } from './proof.ts';
import { nounOf, reportStep, reportSuccess } from './report.ts';
import { fillAndHandOver, fillDirectly } from './routes.ts';
import { held, isStep, pending, type Step, stopped, working } from './step.ts';
import { temporaryRef } from './temporary.ts';
import { removeTemporary, tidyUpAround } from './tidy.ts';
import { Claim, type Marked, type Volume } from './views.ts';

/** Asked only once storage allows the fill to begin. A Step ends whatever work is under way. */
export type FindSource = (cluster: Cluster, plan: Plan) => Promise<Source | Step>;

/** `claim` is as the step left it. */
export interface Filled extends Step {
  readonly claim: Claim;
}

/** For a reconciler whose target is the claim itself. `refusal` is why it will not be filled, unless it is already. */
export async function reconcileClaim(
  cluster: Cluster,
  { filler, claim, isClone }: Pick<Fill, 'filler' | 'claim' | 'isClone'>,
  findSource: FindSource,
  refusal?: Step,
): Promise<Outcome> {
  const newer = newerFormatOf(claim);
  if (newer) return stopped(newer.reason, newer.message);
  // Such a claim reads no PV, class or source, so that none of them wakes it.
  const isSettled = isFinished(claim) && claim.spec?.volumeName && !hasFinalizer(claim, filler.finalizer);
  if (isSettled || claim.metadata.deletionTimestamp || !filler.fills(claim))
    return tidyUpAround(cluster, filler, claim);
  const proof = await proofOf(cluster, claim);
  const request = { filler, target: claim, claim, proof, isClone };
  if (refusal && proof.contents !== 'filled') return stopAt(cluster, request, refusal);
  return fill(cluster, request, findSource);
}

/** Takes the claim one step further, and says on it how far it is. */
export async function fill(cluster: Cluster, request: Fill, findSource: FindSource): Promise<Filled> {
  const { proof, isClone } = request;
  const refused = (error: unknown): Step => ({
    ...refusedWrite(error, isClone ? 'CloneFailed' : 'Error'),
    phase: 'Error',
  });
  const reached =
    proof.contents === 'filled' ? proof.volume : await advance(cluster, request, findSource).catch(refused);
  if (!reached || !isStep(reached)) return conclude(cluster, request, reached);
  return { ...reached, claim: await reportStep(cluster, request, reached) };
}

/** A user's edit of a source counts at once. One that was made for a DataVolume is not edited once the fill has begun. */
export function readerOfSource(cluster: Cluster, { claim, filler }: Fill): Cluster {
  const isFixed = hasFinalizer(claim, filler.finalizer) && isTemporaryName(claim.spec?.dataSourceRef?.name ?? '');
  return isFixed ? cluster : cluster.live;
}

async function advance(cluster: Cluster, request: Fill, findSource: FindSource): Promise<Volume | Step> {
  const { filler, claim } = request;
  // So that no edit of the claim makes an unfinished volume pass for a finished one.
  const volume = request.proof.volume && (await recordFilling(cluster, request.proof.volume, claim));
  const plan =
    (await awaitStaticVolume(cluster, claim)) ??
    (await planFor(cluster, { ...request, proof: { ...request.proof, volume } }));
  if (isStep(plan)) return stopAt(cluster, request, plan);
  const source = await findSource(cluster, plan);
  if (isStep(source)) return stopAt(cluster, request, source);

  const order = { ...plan, source };
  const keep = (object: Marked): boolean => isWanted(object, order);
  const { newer } = await removeTemporary(cluster, { filler, target: refOf(claim), claim, keep, source });
  if (newer) return newer;
  await addFinalizer(cluster, Claim, claim, filler.finalizer);
  return order.isDirect ? fillDirectly(cluster, order) : fillAndHandOver(cluster, order);
}

async function planFor(cluster: Cluster, request: Fill): Promise<Plan | Step> {
  const { claim } = request;
  const { storageClassName, volumeName, selector } = claim.spec ?? {};
  if (claim.status?.phase === 'Lost') {
    return stopped('ErrClaimLost', `PVC ${claim.metadata.name} lost its volume; restore the PV, or make the PVC anew`);
  }
  const storage = await storageOf(cluster, storageClassName);
  // A claim with a selector gets a static PV or none.
  const isDirect = Boolean(volumeName ?? selector) || !populatorOf(claim);
  if (isDirect) await noteUnbound(cluster, claim);
  const obstacle = isDirect ? whyNotDirectly(request, storage) : whyNoTemporaryClaim(claim, storage);
  if (obstacle) return obstacle;
  const profile = isDirect ? undefined : await cluster.get(StorageProfile, { name: storageClassName ?? '' });
  const bytes = Math.max(requestOf(claim.spec), minimumOf(profile));
  return {
    ...request,
    ...storage,
    isDirect,
    profile,
    bytes,
    node: claim.metadata.annotations?.[ANNOTATION.selectedNode],
  };
}

function whyNotDirectly({ claim, proof }: Fill, storage: Storage): Step | undefined {
  if (proof.volume && claim.status?.phase === 'Bound') return undefined;
  const isOursToPlace =
    waitsForConsumer(storage.storageClass) && !claim.spec?.volumeName && !awaitsConsumer(claim, storage);
  return isOursToPlace ? undefined : unbound(claim, storage);
}

function whyNoTemporaryClaim(claim: Claim, storage: Storage): Step | undefined {
  const name = claim.spec?.storageClassName;
  if (name === undefined) return pending('NoStorageClass', 'the PVC has no StorageClass; mark one as the default');
  const orVolume = 'a PersistentVolume that matches the PVC';
  if (name === '') return held('Error', 'NoStorageClass', `storageClassName is empty; create ${orVolume}`);
  if (!storage.storageClass)
    return held('Error', 'NoStorageClass', `StorageClass ${name} does not exist; create it, or ${orVolume}`);
  if (awaitsConsumer(claim, storage)) return unbound(claim, storage);
  const isInTree = storage.storageClass.provisioner?.startsWith('kubernetes.io/');
  return isInTree && claim.metadata.annotations?.[ANNOTATION.migratedTo] === undefined
    ? held(
        'Error',
        'NoCSIDriver',
        `StorageClass ${name} has no CSI driver; the PVC is filled once it is bound to ${orVolume}`,
      )
    : undefined;
}

/** Work that no reconcile looks after could be torn by a writer, and would keep its source from being deleted. */
async function stopAt(cluster: Cluster, { filler, claim }: Fill, step: Step): Promise<Step> {
  const isRefused = step.reason === 'CloneNotAuthorized';
  const keep = (object: Marked): boolean => !isRefused && isMadeFor(object, { claim }) && isFinished(object);
  return (await removeTemporary(cluster, { filler, target: refOf(claim), claim, keep })).newer ?? step;
}

function isWanted(object: Marked, order: Order): boolean {
  if (!isMadeFor(object, order)) return false;
  const { namespace, name, labels } = object.metadata;
  if (object.kind === 'Job') return [bindJobs.task, ...order.source.tasks].includes(labels?.[LABEL.task] ?? '');
  const temporary = temporaryRef(order, order.source.temporary, 'tmp-pvc');
  return name !== temporary.name || (!order.isDirect && namespace === temporary.namespace);
}

async function conclude(cluster: Cluster, request: Fill, volume: Volume | undefined): Promise<Filled> {
  const { filler, target, isClone } = request;
  if (volume && request.claim.status?.phase !== 'Bound') {
    return { ...working('Rebind', `waiting for ${labelOf(request.claim)} to be bound`), claim: request.claim };
  }
  if (volume) await recordFilled(cluster, volume, request.claim);
  const claim = await reportSuccess(cluster, request);
  const isHeld = hasFinalizer(claim, filler.finalizer);
  if (isHeld && isFilledFor(volume, claim)) {
    const noun = nounOf(claim, isClone);
    const message = `Successfully ${noun.toLowerCase().replace(/e?$/, 'ed')} into PVC ${claim.metadata.name}`;
    await cluster.event(target, { type: 'Normal', reason: `${noun}Succeeded`, message });
  }
  if (isHeld && claim.metadata.annotations?.[ANNOTATION.retainAfterCompletion] === 'true') {
    const message = 'the Job that wrote the volume, and its temporary claim, are kept until the PVC is deleted';
    await cluster.event(claim, { type: 'Warning', reason: 'RetainedPVCPrime', message });
  }
  return { ...(await tidyUpAround(cluster, filler, claim)), phase: 'Succeeded', claim };
}
