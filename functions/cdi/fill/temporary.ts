/** Gets a temporary claim, bound to a volume of its own. */
import type { Cluster, ManifestOf, Ref } from '../../../adapters/reconciler/index.ts';
import {
  ANNOTATION,
  CDI_LABELS,
  FILESYSTEM_LABELS,
  FINALIZER,
  isFinished,
  labelOf,
  refOf,
  StorageClass,
  waitsForConsumer,
} from '../index.ts';
import { awaitClaim, bindByJob, bindJobs } from './binding.ts';
import { isFromOther, marksFor, temporaryName } from './marks.ts';
import type { Order, TemporaryPlan, TemporaryRecipe } from './order.ts';
import { isFilledByDriver, originOf, volumeOf } from './proof.ts';
import { giveBackAfter } from './set-aside.ts';
import { isStep, type Step, stopped, working } from './step.ts';
import { discardClaim } from './tidy.ts';
import { Claim, TemporaryClaim, type Volume } from './views.ts';

/** Keys that say what has happened to the tenant's claim, or that steer a controller. */
const NOT_INHERITED = /^([^/]*\.)?(kubernetes\.io|k8s\.io|kubevirt\.io|kube-reflex\.dev)\//;

export interface Temporary {
  readonly claim: TemporaryClaim;
  /** Missing once it has been handed over. */
  readonly volume?: Volume;
}

type ClaimPrefix = 'tmp-pvc' | 'tmp-source-pvc' | 'tmp-scratch';

export function temporaryRef(
  { claim, source }: Order,
  { filledFrom }: TemporaryRecipe,
  prefix: ClaimPrefix,
): Required<Ref> {
  return { namespace: filledFrom ? source.namespace : refOf(claim).namespace, name: temporaryName(prefix, claim) };
}

/** The claim is made if there is none, and replaced if it cannot come to hold the source. */
export async function temporaryClaim(
  cluster: Cluster,
  order: Order,
  recipe: TemporaryRecipe,
  prefix: ClaimPrefix,
): Promise<Temporary | Step> {
  const ref = temporaryRef(order, recipe, prefix);
  const claim = (await cluster.get(TemporaryClaim, ref)) ?? (await makeClaim(cluster, order, recipe, ref));
  if (isStep(claim)) return claim;
  const volume = await volumeOf(cluster, claim);
  if (await isUseless(cluster, order, recipe, { claim, volume })) {
    await discardClaim(cluster, claim, { filler: order.filler, target: refOf(order.claim) });
    return working(recipe.phase, `waiting for the earlier ${labelOf(claim)} to be deleted`);
  }
  if (volume && recipe.filledFrom && !isFilledByDriver(volume, claim)) {
    const message = `the volume of ${labelOf(claim)} was not made by a CSI driver, so it does not hold the source`;
    return stopped('NoCSIDriver', `${message}; annotate the PVC with ${ANNOTATION.cloneType}=copy`);
  }
  if (isFinished(claim)) return { claim, volume };

  const isLate = waitsForConsumer(await classOf(cluster, order, claim));
  if (volume && claim.status?.phase === 'Bound') {
    if (isLate) await bindJobs.remove(cluster, refOf(claim));
    await giveBackAfter(cluster, order, claim);
    return { claim, volume };
  }
  if (!isLate) return awaitClaim(cluster, claim, recipe.phase, 'to be bound');
  const followsConsumer =
    prefix === 'tmp-pvc' && order.claim.metadata.annotations?.[ANNOTATION.bindImmediately] === undefined;
  return followsConsumer ? awaitOnNode(cluster, order, claim) : bindByJob(cluster, order, claim, recipe);
}

/** A provisioner takes the node off a claim if it cannot serve it there. The scheduler hears that only from the tenant's. */
async function awaitOnNode(cluster: Cluster, order: Order, claim: TemporaryClaim): Promise<Step> {
  const step = await awaitClaim(cluster, claim, order.source.temporary.phase, 'to be bound');
  if (claim.metadata.annotations?.[ANNOTATION.selectedNode] !== undefined || claim.spec?.volumeName) return step;
  await cluster.patch(Claim, order.claim, { metadata: { annotations: { [ANNOTATION.selectedNode]: null } } });
  await discardClaim(cluster, claim, { filler: order.filler, target: refOf(order.claim) });
  return step;
}

async function isUseless(
  cluster: Cluster,
  order: Order,
  recipe: TemporaryRecipe,
  { claim, volume }: Temporary,
): Promise<boolean> {
  if (claim.metadata.deletionTimestamp || (volume && originOf(volume, claim) === 'matched')) return true;
  if (isFromOther(claim, order.source)) return true;
  if (isFinished(claim)) return false;
  if (claim.status?.phase === 'Lost' || (claim.status?.phase === 'Bound' && !volume)) return true;
  // The strategy can be edited, and a claim that was left empty for a copy is Bound just as a restored one is.
  return (
    claim.spec?.dataSourceRef?.kind !== recipe.filledFrom ||
    ((await recipe.isOutdated?.(cluster, order, claim)) ?? false)
  );
}

async function classOf(
  cluster: Cluster,
  { storageClass }: Order,
  { spec }: TemporaryClaim,
): Promise<StorageClass | undefined> {
  const name = spec?.storageClassName ?? '';
  return storageClass?.metadata.name === name ? storageClass : cluster.get(StorageClass, { name });
}

async function makeClaim(
  cluster: Cluster,
  order: Order,
  recipe: TemporaryRecipe,
  ref: Required<Ref>,
): Promise<TemporaryClaim | Step> {
  const plan = await recipe.plan(cluster, order);
  if (isStep(plan)) return plan;
  // A driver reads its source as soon as it is asked to.
  if (plan.dataSourceRef) await cluster.confirm();
  const made = await cluster.create(TemporaryClaim, manifestOf(order, ref, plan));
  return made ?? working(recipe.phase, `making PVC ${ref.name}`);
}

/** In another's namespace it takes nothing from the tenant but class, modes, size and node. */
function manifestOf(order: Order, ref: Required<Ref>, plan: TemporaryPlan): ManifestOf<typeof TemporaryClaim> {
  const { metadata, spec } = order.claim;
  const { storageClassName, volumeAttributesClassName, accessModes, volumeMode } = plan.storage ?? spec ?? {};
  const inherits = ref.namespace === metadata.namespace && !plan.storage;
  const inherited = (values: Readonly<Record<string, string>> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).filter(([key]) => inherits && !NOT_INHERITED.test(key)));
  const { labels, annotations } = marksFor(order, ref.namespace);
  return {
    metadata: {
      ...ref,
      finalizers: [FINALIZER.temporaryClaim],
      labels: {
        ...inherited(metadata.labels),
        ...CDI_LABELS,
        ...(volumeMode !== 'Block' && FILESYSTEM_LABELS),
        ...labels,
      },
      annotations: {
        ...inherited(metadata.annotations),
        ...plan.annotations,
        ...annotations,
        [ANNOTATION.sourceBytes]: plan.sourceBytes?.toString(),
        [ANNOTATION.sourceUid]: plan.sourceUid,
        [ANNOTATION.selectedNode]: plan.storage ? undefined : order.node,
      },
    },
    spec: {
      storageClassName,
      volumeAttributesClassName,
      accessModes,
      volumeMode,
      resources: { requests: { storage: String(plan.bytes) } },
      dataSourceRef: plan.dataSourceRef,
    },
  };
}
