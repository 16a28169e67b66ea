import { type Cluster, view } from '../../adapters/reconciler/index.ts';

const DEPLOYMENT = 'catalogd-controller-manager';
const USUAL_NAMESPACES = ['olmv1-system', 'openshift-catalogd'];

export const CatalogdDeployment = view({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  scope: 'namespaces',
  where: [{ path: 'metadata.name', is: DEPLOYMENT }],
  fields: { spec: { replicas: 'number' } },
});

export const CatalogdWebhook = view({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  scope: 'cluster',
  fields: { webhooks: [{ clientConfig: { service: { namespace: 'string' } } }] },
});

/**
 * The `namespace/name` of a catalogd that is not scaled to zero. Any tenant can give a Deployment that name, so it
 * counts only in OLM's own namespaces, or in the one that catalogd's cluster-wide webhook names.
 */
export async function runningCatalogd(cluster: Cluster): Promise<string | undefined> {
  const webhook = await cluster.get(CatalogdWebhook, { name: 'catalogd-mutating-webhook-configuration' });
  const named = webhook?.webhooks?.flatMap(({ clientConfig }) => clientConfig?.service?.namespace ?? []) ?? [];
  const refs = [...new Set([...USUAL_NAMESPACES, ...named])].map((namespace) => ({ namespace, name: DEPLOYMENT }));
  const deployments = await Promise.all(refs.map((ref) => cluster.get(CatalogdDeployment, ref)));
  const running = refs.find((_, at) => deployments[at]?.spec?.replicas);
  return running && `${running.namespace}/${running.name}`;
}
