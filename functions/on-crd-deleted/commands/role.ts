import { SINGLE_ACCOUNT } from '../../../adapters/knative/callers.ts';
import type { Api } from '../../../adapters/kubernetes/api.ts';
import { hasStatus } from '../../../adapters/kubernetes/api-error.ts';
import type { Address } from '../../../adapters/kubernetes/objects.ts';
import type { Runtime } from '../../../adapters/reconciler/session.ts';
import { NAME, RECORD_LABEL } from '../views.ts';

const RBAC = 'rbac.authorization.k8s.io';
const KINDS = { clusterroles: 'ClusterRole', clusterrolebindings: 'ClusterRoleBinding' } as const;

/** Gives the function's ServiceAccount what it needs to bring back the objects of this one CRD. */
export async function grantRole(crd: string, runtime: Runtime): Promise<void> {
  const dot = crd.indexOf('.');
  const [plural, apiGroups] = [crd.slice(0, dot), [crd.slice(dot + 1)]];
  const rules = [
    // It deletes nothing, but only those who may delete an object may add an owner to it.
    { apiGroups, resources: [plural], verbs: ['get', 'list', 'create', 'patch', 'delete'] },
    { apiGroups, resources: [`${plural}/status`], verbs: ['patch'] },
    { apiGroups, resources: [`${plural}/finalizers`], verbs: ['update'] },
  ];
  const namespace = runtime.settings.systemNamespace;
  const subjects = [NAME, SINGLE_ACCOUNT].map((name) => ({ kind: 'ServiceAccount', namespace, name }));
  const roleRef = { apiGroup: RBAC, kind: KINDS.clusterroles, name: roleName(crd, runtime) };
  await apply(runtime.api, addressOf('clusterroles', crd, runtime), { rules });
  await apply(runtime.api, addressOf('clusterrolebindings', crd, runtime), { subjects, roleRef });
}

export async function revokeRole(crd: string, runtime: Runtime): Promise<void> {
  if (!(await hasRole(crd, runtime, 'clusterroles'))) return;
  for (const resource of ['clusterrolebindings', 'clusterroles'] as const) {
    await runtime.api.delete(addressOf(resource, crd, runtime)).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
  }
}

/** `undefined` if the user may not look. */
export async function hasRole(
  crd: string,
  runtime: Runtime,
  part: keyof typeof KINDS = 'clusterrolebindings',
): Promise<boolean | undefined> {
  try {
    return Boolean(await runtime.api.get(addressOf(part, crd, runtime)));
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    return error.status === 404 ? false : undefined;
  }
}

function roleName(crd: string, { settings }: Runtime): string {
  return `${settings.systemNamespace}:guard:${crd}`;
}

function addressOf(
  resource: keyof typeof KINDS,
  crd: string,
  runtime: Runtime,
): Address & { resource: keyof typeof KINDS } {
  return { apiVersion: `${RBAC}/v1`, resource, name: roleName(crd, runtime) };
}

function apply(api: Api, address: ReturnType<typeof addressOf>, fields: object): Promise<unknown> {
  const metadata = { name: address.name, labels: { [RECORD_LABEL]: 'role' } };
  const body = { apiVersion: address.apiVersion, kind: KINDS[address.resource], metadata, ...fields };
  return api.apply(address, body, { query: { fieldManager: 'kube-reflex/guard', force: true } });
}
