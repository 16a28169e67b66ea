/** Whether an object may look into another namespace. */
import { CDI_GROUP, refOf } from '../../adapters/cdi/index.ts';
import { type Cluster, type Outcome, type Ref, type Resource, view, waiting } from '../../adapters/reconciler/index.ts';

const RECHECK_SECONDS = 30;

export const AccessReview = view({
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SubjectAccessReview',
  scope: 'cluster',
  fields: { status: { allowed: 'boolean' } },
});

/** Reads nothing in the source's namespace, so it answers the same whether or not the source exists. */
export async function refusalFor(
  cluster: Cluster,
  asker: Resource,
  source: Required<Ref>,
  account = 'default',
): Promise<Outcome | undefined> {
  const { namespace } = refOf(asker);
  if (source.namespace === namespace) return undefined;
  const { status } = await cluster.unwatched.review(AccessReview, {
    user: `system:serviceaccount:${namespace}:${account}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
    resourceAttributes: { ...source, verb: 'create', group: CDI_GROUP, resource: 'datavolumes', subresource: 'source' },
  });
  if (status?.allowed) return undefined;
  const message = `ServiceAccount ${namespace}/${account} may not clone ${source.namespace}/${source.name}; in the namespace ${source.namespace}, grant it create on datavolumes/source in the group ${CDI_GROUP}`;
  return waiting('NotAuthorized', message, { event: 'Warning', requeueAfterSeconds: RECHECK_SECONDS });
}
