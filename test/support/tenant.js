import { RBAC } from '../../deploy/manifests/accounts.ts';
import { userRoles } from '../../deploy/manifests/user-roles.ts';
import { FUNCTION_NAMES } from '../../deploy/functions.ts';
import { clusterAt } from './cluster.js';
import { eventually, unique } from './wait.js';

/**
 * A user with nothing but Kubernetes' `edit` role, and what the deployment adds to it, in each namespace given to
 * `admit`. It has the methods of a cluster. The caller closes its `api`.
 */
export async function startTenant(cluster) {
  const roles = userRoles({ namespace: 'kube-reflex', functions: FUNCTION_NAMES.map((name) => ({ name })) });
  await Promise.all(roles.map((role) => cluster.apply(role)));
  const subject = { kind: 'ServiceAccount', namespace: 'default', name: unique('tenant') };
  const tenant = clusterAt(await cluster.account(subject.namespace, subject.name, { cluster: [], namespaces: {} }));

  /** Resolves once the role is in force, with what is aggregated into it. */
  async function admit(namespace) {
    await cluster.create({
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata: { namespace, name: subject.name },
      subjects: [subject],
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
    });
    const mayUse = async (verb) => {
      const resourceAttributes = { namespace, verb, group: 'cdi.kubevirt.io', resource: 'datavolumes' };
      const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview' };
      return (await tenant.create({ ...review, spec: { resourceAttributes } })).status.allowed;
    };
    await eventually(async () => (await mayUse('create')) && mayUse('get'));
  }
  return Object.assign(tenant, { admit });
}
