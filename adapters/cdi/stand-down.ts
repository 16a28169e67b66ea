import { type Cluster, type Outcome, type Reconciler, type Resource, view, waiting } from '../reconciler/index.ts';

const USUAL_NAMESPACES = ['cdi', 'openshift-cnv', 'kubevirt-hyperconverged'];
const WEBHOOK = 'cdi-api-datavolume-mutate';

const CdiDeployment = view({
  name: 'CdiDeployment',
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  scope: 'namespaces',
  where: [{ path: 'metadata.name', is: 'cdi-deployment' }],
  selectable: ['metadata.name'],
  fields: { spec: { replicas: 'number' } },
});

const CdiWebhook = view({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  scope: 'cluster',
  fields: { webhooks: [{ clientConfig: { service: { namespace: 'string' } } }] },
});

/** A function that calls `unlessCdiRuns` declares these under `reads`. */
export const STAND_DOWN_VIEWS = [CdiDeployment, CdiWebhook];

/**
 * The `namespace/name` of a CDI controller that is not scaled to zero. Any tenant can give a Deployment that name, so
 * it counts only in CDI's usual namespaces, or in the one that CDI's cluster-wide webhook names.
 */
export async function runningCdi(cluster: Cluster): Promise<string | undefined> {
  const running = (await cluster.list(CdiDeployment)).filter(({ spec }) => spec?.replicas);
  if (running.length === 0) return undefined;
  const webhooks = (await cluster.get(CdiWebhook, { name: WEBHOOK }))?.webhooks ?? [];
  const trusted = [...USUAL_NAMESPACES, ...webhooks.map(({ clientConfig }) => clientConfig?.service?.namespace)];
  const found = running.find(({ metadata }) => trusted.includes(metadata.namespace))?.metadata;
  return found && `${found.namespace ?? ''}/${found.name}`;
}

/** The same reconciler, but beside a running CDI it writes nothing, not even an Event. */
export function unlessCdiRuns<T extends Resource>(reconciler: Reconciler<T>): Reconciler<T> {
  const guarded = async (cluster: Cluster, pass: () => Promise<Outcome>): Promise<Outcome> => {
    const deployment = await runningCdi(cluster);
    if (!deployment) return pass();
    const message = `CDI is running; scale its operator and the Deployment ${deployment} to zero to hand over`;
    return waiting('CdiRunning', message, { event: 'none' });
  };
  const absent = reconciler.absent?.bind(reconciler);
  return {
    ...reconciler,
    reconcile: (target, cluster) => guarded(cluster, () => reconciler.reconcile(target, cluster)),
    ...(absent && { absent: (target, cluster) => guarded(cluster, () => absent(target, cluster)) }),
  };
}
