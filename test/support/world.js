// The one kit for testing functions against a cluster. Each folder's fixtures.js adds what is particular to it.
import assert from 'node:assert/strict';
import pMap from 'p-map';
import { startLoop } from '../../adapters/event-source/loop.ts';
import { Definitions } from '../../adapters/event-source/watches.ts';
import { Server } from '../../adapters/knative/server.ts';
import { Api } from '../../adapters/kubernetes/api.ts';
import { rightsOfFunction, rightsToWatch } from '../../adapters/reconciler/rbac.ts';
import { createLog, silentLog } from '../../adapters/runtime/log.ts';
import { CDI } from './cdi.js';
import { Changes } from './changes.js';
import { idle, passOver } from './loop.js';
import { startTenant } from './tenant.js';
import { eventually, unique } from './wait.js';

/** What a suite leaves in its namespaces, and a later one's functions would take up. Owners come first. */
const LEFTOVERS = [
  ...['DataImportCron', 'DataSource', 'DataVolume', 'VolumeCloneSource'].map((kind) => [CDI, kind]),
  ['batch/v1', 'Job'],
  ['v1', 'Pod'],
  ['snapshot.storage.k8s.io/v1', 'VolumeSnapshot'],
  ['v1', 'PersistentVolumeClaim'],
  ['networking.k8s.io/v1', 'NetworkPolicy'],
];

/** For a `describe`: `world` is started before its tests, with the suite as the last argument, and stopped after. */
export function use(world, options = {}) {
  before(function () {
    return world.start(options, this);
  });
  after(() => world.stop());
  return world;
}

/** Runs independent cases eight at a time, since each mostly waits for Kubernetes, and reports them one by one. */
export function together(title, cases) {
  describe(title, () => {
    const runs = new Map();
    const start = (name) => runs.get(name) ?? runs.set(name, cases[name]()).get(name);
    let all;
    before(function () {
      all = pMap(this.test.parent.tests, ({ title }) => start(title).catch(() => undefined), { concurrency: 8 });
    });
    after(() => all);
    for (const name of Object.keys(cases)) it(name, () => start(name));
  });
}

/** A subclass's `start` sets `cluster`, and `settings` before it hosts a function. */
export class World {
  /** Each ended attempt of an event source, with its `subject` and `reply`. */
  passes = [];
  namespaces = [];
  #hosted = [];
  #loops = [];
  #cleanups = [];
  #changes;

  afterAll(cleanup) {
    this.#cleanups.push(cleanup);
  }

  /** A user who may only edit the namespaces that are added later. */
  async addTenant() {
    this.tenant = await startTenant(this.cluster);
    this.afterAll(() => this.tenant.api.close());
  }

  /** The kubeconfig of an account with the function's derived permissions, and with `hasLoop` the event source's. */
  async accountFor(fn, hasLoop = false) {
    const { systemNamespace } = this.settings;
    const rights = rightsOfFunction(fn, systemNamespace);
    const watching = rightsToWatch(hasLoop ? [...fn.views, Definitions] : [], systemNamespace);
    const local = [rights, watching].flatMap(({ namespaces }) => namespaces[systemNamespace] ?? []);
    const all = {
      cluster: [...rights.cluster, ...watching.cluster],
      namespaces: { ...rights.namespaces, [systemNamespace]: local },
    };
    await this.cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: systemNamespace } });
    const kubeconfig = await this.cluster.account(await this.cluster.namespace('account'), fn.name, all);
    const api = new Api({ kubeconfig });
    const { apiVersion, resource } = fn.reconcilers[0].target;
    await eventually(() => api.get({ apiVersion, resource }, { query: { limit: 1 } }));
    api.close();
    return kubeconfig;
  }

  /** Resolves with the function's runtime. Without `hasLoop` nothing runs it but `pass`. */
  async host(fn, hasLoop = true) {
    const kubeconfig = await this.accountFor(fn, hasLoop);
    const log = process.env.TEST_LOG ? createLog() : silentLog;
    const runtime = { api: new Api({ kubeconfig }), kubeconfig, settings: this.settings, log };
    this.afterAll(() => runtime.api.close());
    this.#hosted.push({ fn, runtime });
    if (!hasLoop) return runtime;
    const server = await Server.listen({ host: '127.0.0.1', port: 0 });
    const observe = (wakeUp, ending) => this.passes.push({ ...wakeUp, ...ending });
    const loop = startLoop([fn], runtime, server, { observe });
    this.#loops.push({ fn, url: server.url, loop });
    await eventually(() => loop.isReady());
    return runtime;
  }

  urlOf(fn) {
    return this.#loops.find((each) => each.fn === fn).url;
  }

  async stop() {
    await Promise.all(this.#loops.map(({ loop }) => loop.stop()));
    this.#changes?.close();
    if (this.namespaces.length > 0) for (const kind of LEFTOVERS) await this.#discard(...kind);
    for (const cleanup of this.#cleanups.reverse()) await cleanup();
  }

  async #discard(apiVersion, kind) {
    const { cluster } = this;
    const all = await cluster.list({ apiVersion, kind }).catch(() => []);
    const discard = async (object) => {
      await cluster.delete(object);
      if (object.metadata.finalizers)
        await cluster.patch(object, { metadata: { finalizers: null } }).catch(() => undefined);
    };
    await Promise.all(all.filter(({ metadata }) => this.namespaces.includes(metadata.namespace)).map(discard));
  }

  /** One that enforces a Pod Security `level`, in which pods can be made, and which the tenant may edit. */
  async addNamespace({ name = unique('tenant'), annotations, level = 'restricted' } = {}) {
    if (this.namespaces.includes(name)) return name;
    this.namespaces.push(name);
    const labels = { 'pod-security.kubernetes.io/enforce': level };
    await this.cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations, labels } });
    await this.tenant.admit(name);
    await this.until({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: name, name: 'default' } });
    return name;
  }

  #whenever(object, check) {
    return (this.#changes ??= new Changes(this.cluster)).until(object, check);
  }

  /** Resolves with the object once it exists and `check` has no complaint about it. */
  until(object, check = () => true) {
    return this.#whenever(object, async () => {
      const live = await this.cluster.get(object);
      assert.ok(live, `${object.kind} ${object.metadata.name} does not exist`);
      const state = JSON.stringify([live.status, live.metadata.annotations]);
      assert.notEqual(check(live), false, `${check} does not hold for ${state}`);
      return live;
    });
  }

  phase(object, phase) {
    return this.until(object, ({ status }) => assert.equal(status?.phase, phase, JSON.stringify(status)));
  }

  gone(...objects) {
    return Promise.all(objects.map((each) => this.#whenever(each, async () => !(await this.cluster.get(each)))));
  }

  reported(object, type, reason) {
    return this.#whenever({ ...object, apiVersion: 'v1', kind: 'Event' }, async () =>
      (await this.cluster.events(object)).some((each) => each.type === type && each.reason === reason),
    );
  }

  passesOf({ kind, metadata: { namespace, name } }) {
    return this.passes.filter(({ subject }) => subject === [kind, namespace, name].filter(Boolean).join('/'));
  }

  async idle() {
    for (const { url } of this.#loops) await idle(url);
  }

  /** One reconcile by the first hosted function that targets the kind. `api` or `settings` replace its own. */
  pass(target, { dryRun, namedIn, ...replaced } = {}) {
    const { fn, runtime } = this.#hosted.find((each) => each.fn.reconcilers.some((r) => r.target.kind === target.kind));
    return passOver(fn, { ...runtime, ...replaced }, target, { dryRun, namedIn });
  }

  /** Resolves with the reply of a reconcile that has nothing left to write. */
  settle(target) {
    return eventually(async () => {
      const reply = await this.pass(target);
      assert.deepEqual([reply.outcome === 'failed' && reply.message, reply.writes], [false, []]);
      return reply;
    });
  }
}
