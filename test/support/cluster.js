import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Api } from '../../adapters/kubernetes/api.ts';
import { view } from '../../adapters/reconciler/view.ts';
import { startControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { findPrograms } from '../../deploy/sandbox/programs.ts';
import { eventually, unique } from './wait.js';

const RBAC = 'rbac.authorization.k8s.io';

let shared;

/** The control plane that the tests of a file share, started on first use. Call it in a `before` hook. */
export function sharedCluster() {
  return (shared ??= startCluster());
}

export async function stopSharedCluster() {
  const stopping = shared;
  shared = undefined;
  await stopping?.then((cluster) => cluster.stop());
}

/** A control plane of one's own, for tests that would disturb others. The caller stops it. */
export async function startCluster({ apiServerArgs } = {}) {
  const programs = await findPrograms(console.log);
  const folder = mkdtempSync(join(tmpdir(), 'reflex-cluster-'));
  return new Cluster(await startControlPlane({ programs, dataDir: folder, apiServerArgs }), programs, folder);
}

/** A cluster that runs already. It has no `kubectl` and no `stop`; close its `api`. */
export function clusterAt(kubeconfig) {
  return new Cluster({ kubeconfig });
}

/** An administrator's access to a real cluster. Each method takes a manifest, or as much of one as names an object. */
class Cluster {
  constructor(plane, programs, folder) {
    Object.assign(this, { plane, programs, folder, kubeconfig: plane.kubeconfig });
    this.api = new Api({ kubeconfig: plane.kubeconfig }, 'test');
  }

  create(object) {
    return this.api.create({ ...addressOf(object), name: undefined }, object);
  }

  apply(object) {
    return this.api.apply(addressOf(object), object, { query: { fieldManager: 'test', force: true } });
  }

  /** `undefined` if there is none. */
  get(object) {
    return this.api.get(addressOf(object)).catch(unlessMissing);
  }

  async list({ apiVersion, kind, metadata }, query) {
    const all = [];
    const address = { ...addressOf({ apiVersion, kind, metadata }), name: undefined };
    for await (const { items } of this.api.pages(address, { query })) all.push(...items);
    return all.map((item) => ({ apiVersion, kind, ...item }));
  }

  patch(object, patch, subresource) {
    return this.api.patch({ ...addressOf(object), subresource }, patch);
  }

  delete(object) {
    return this.api.delete(addressOf(object), { propagationPolicy: 'Background' }).catch(unlessMissing);
  }

  async deleteAndWait(object) {
    const uid = (await this.get(object))?.metadata.uid;
    await this.delete(object);
    if (uid) await eventually(async () => (await this.get(object))?.metadata.uid !== uid);
  }

  async namespace(prefix = 'test') {
    return (await this.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: unique(prefix) } })).metadata
      .name;
  }

  /** Applies a CRD, and waits until its kind is served. */
  async define(definition) {
    await this.apply(definition);
    return this.served(definition);
  }

  async served(definition) {
    const { group, names, versions } = definition.spec;
    const address = { apiVersion: `${group}/${versions.find(({ served }) => served).name}`, resource: names.plural };
    await eventually(() => this.api.get(address, { query: { limit: 1 } }));
    return this.get(definition);
  }

  /** The Events about an object. */
  events({ kind, metadata: { namespace = 'default', name } }) {
    const fieldSelector = `involvedObject.kind=${kind},involvedObject.name=${name}`;
    return this.list({ apiVersion: 'v1', kind: 'Event', metadata: { namespace } }, { fieldSelector });
  }

  async kubectl(args, input) {
    const flags = ['--kubeconfig', this.kubeconfig, '--cache-dir', join(this.folder, 'kubectl')];
    const running = promisify(execFile)(this.programs.kubectl, [...flags, ...args], { maxBuffer: 2 ** 26 });
    running.child.stdin.end(input);
    return (await running).stdout;
  }

  /** The kubeconfig of a new ServiceAccount that holds `rights`, as `rightsOfFunction` gives them, and no more. */
  async account(namespace, name, rights) {
    const subjects = [{ kind: 'ServiceAccount', namespace, name }];
    await this.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } });
    for (const [where, rules] of [[undefined, rights.cluster], ...Object.entries(rights.namespaces)]) {
      const kind = where ? 'Role' : 'ClusterRole';
      const common = { apiVersion: `${RBAC}/v1`, metadata: { namespace: where, name: `${namespace}-${name}` } };
      await this.apply({ ...common, kind, rules });
      await this.apply({
        ...common,
        kind: `${kind}Binding`,
        subjects,
        roleRef: { apiGroup: RBAC, kind, name: common.metadata.name },
      });
    }
    const tokens = { apiVersion: 'v1', resource: 'serviceaccounts', namespace, name, subresource: 'token' };
    const { status } = await this.api.create(tokens, { spec: {} });
    return this.kubeconfigWith({ user: { token: status.token } });
  }

  /** The path of a copy of the administrator's kubeconfig, with another `user` or some other `cluster` fields. */
  kubeconfigWith({ user, cluster }) {
    const config = JSON.parse(readFileSync(this.kubeconfig, 'utf8'));
    if (user) config.users[0].user = user;
    Object.assign(config.clusters[0].cluster, cluster);
    const file = join(this.folder, unique('kubeconfig'));
    writeFileSync(file, JSON.stringify(config));
    return file;
  }

  async stop() {
    this.api.close();
    await this.plane.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

function addressOf({ apiVersion, kind, metadata: { namespace, name } = {} }) {
  return { apiVersion, resource: view({ apiVersion, kind }).resource, namespace, name };
}

function unlessMissing(error) {
  if (error.status !== 404) throw error;
}
