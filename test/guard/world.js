import assert from 'node:assert/strict';
import { rightsOfFunction } from '../../adapters/reconciler/rbac.ts';
import onCrdDeleted from '../../functions/on-crd-deleted/index.ts';
import { afterTest } from '../support/cleanup.js';
import { reflex } from '../support/cli.js';
import { definitionOf, objectOf } from '../support/definitions.js';
import { passOver, runLoop, runtimeFor } from '../support/loop.js';
import { startProxy } from '../support/proxy.js';
import { eventually, found, unique } from '../support/wait.js';

export const LABEL = 'kube-reflex.dev/guard';
export const HOLD = 'test.example/hold';

/** One installation of on-crd-deleted: a system namespace, and a ServiceAccount with the function's own rights. */
export class World {
  static async create(cluster) {
    const namespace = await cluster.namespace('guard');
    const rights = rightsOfFunction(onCrdDeleted, namespace);
    const kubeconfig = await cluster.account(namespace, 'on-crd-deleted', rights);
    const proxy = await startProxy(cluster, kubeconfig);
    const runtime = runtimeFor(proxy, { systemNamespace: namespace });
    await eventually(() => runtime.api.get({ apiVersion: 'v1', resource: 'configmaps', namespace }));
    return Object.assign(new World(), { cluster, namespace, kubeconfig, proxy, runtime });
  }

  /** Installs a CRD that is removed when the test ends. `guard` is the value of its label. */
  async define({ guard, ...options } = {}) {
    const definition = definitionOf({ ...options, labels: { ...options.labels, ...(guard && { [LABEL]: guard }) } });
    this.removeAfterTest(definition);
    await this.cluster.define(definition);
    return definition;
  }

  /** Installs a CRD and guards it with its objects, by the command. */
  async defineWithObjects(options) {
    const definition = await this.define(options);
    await this.guard('add', definition.metadata.name, '--objects');
    return definition;
  }

  removeAfterTest(definition) {
    afterTest(async () => {
      await this.cluster.patch(definition, { metadata: { labels: { [LABEL]: 'false' } } }).catch(() => undefined);
      await this.cluster.delete(definition);
    });
  }

  object(definition, name, { metadata, ...fields } = {}) {
    const namespace = definition.spec.scope === 'Cluster' ? undefined : this.namespace;
    return objectOf(definition, { namespace, name, ...metadata }, fields);
  }

  get flags() {
    return ['--kubeconfig', this.cluster.kubeconfig, '--system-namespace', this.namespace];
  }

  /** Runs `reflex guard` as an administrator, and expects it to work. */
  async guard(...args) {
    const { code, stdout, stderr } = await reflex(['guard', ...args, ...this.flags]);
    assert.equal(code, 0, stderr);
    return stdout;
  }

  /** With `delay`, a promise, no pass begins until that resolves: as in a cold start. */
  async run({ delay, ...options } = {}) {
    const proxy = await startProxy(this.cluster);
    proxy.intercept = ({ path }) => /\/customresourcedefinitions\/./.test(path) && delay;
    return runLoop([onCrdDeleted], runtimeFor(proxy, { systemNamespace: this.namespace }), options);
  }

  pass(target, options) {
    return passOver(onCrdDeleted, this.runtime, target, options);
  }

  /** Passes until one finds nothing to do. Resolves with all their replies. */
  async settle(target, options) {
    const replies = [];
    await eventually(async () => {
      replies.push(await this.pass(target, options));
      assert.equal(replies.at(-1).outcome, 'unchanged', replies.at(-1).message);
    });
    return replies;
  }

  label(definition, value) {
    return this.cluster.patch(definition, { metadata: { labels: { [LABEL]: value } } });
  }

  record({ metadata }) {
    return this.cluster.get({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace: this.namespace, name: `crd.${metadata.name}` },
    });
  }

  stashes() {
    return this.cluster.list({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: this.namespace } });
  }

  /** Resolves with the CRD once it exists under another uid than `before` has. */
  successor(before) {
    return found(async () => {
      const live = await this.cluster.get(before);
      return live?.metadata.uid !== before.metadata.uid && live;
    });
  }

  async event(object, reason) {
    return (await this.cluster.events(object)).find((event) => event.reason === reason);
  }

  /** Has admission refuse to create those objects of a resource for which `expression` is false, until `lift()`. */
  async forbid({ group, plural }, expression, probe) {
    const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: unique('policy') } };
    const resourceRules = [{ apiGroups: [group], apiVersions: ['*'], operations: ['CREATE'], resources: [plural] }];
    const policy = { matchConstraints: { resourceRules }, validations: [{ expression, message: 'not on my watch' }] };
    const made = [
      await this.cluster.create({ ...common, kind: 'ValidatingAdmissionPolicy', spec: policy }),
      await this.cluster.create({
        ...common,
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: common.metadata.name, validationActions: ['Deny'] },
      }),
    ];
    const lift = () => Promise.all(made.map((object) => this.cluster.delete(object)));
    afterTest(lift);
    const address = { apiVersion: probe.apiVersion, resource: plural, namespace: probe.metadata.namespace };
    await eventually(() =>
      assert.rejects(this.cluster.api.create(address, probe, { query: { dryRun: 'All' } }), /not on my watch/),
    );
    return { lift };
  }
}

/** What must be the same in an object that has come back. */
export function essence({ metadata: { name, namespace, labels, annotations, finalizers }, spec, status }) {
  return { name, namespace, labels, annotations, finalizers, spec, status };
}

/**
 * An `it` whose cases all run at once, each with what `prepare` makes for it. They spend their time on the API
 * server's fixed delays. None may start an event source, which would wake for the CRDs of the others.
 */
export function concurrently(prepare) {
  const cases = [];
  let results;
  before(async () => (results = await Promise.allSettled(cases.map(async (test) => test(await prepare())))));
  return (title, test) => {
    const at = cases.push(test) - 1;
    it(title, () => {
      if (results[at].status === 'rejected') throw results[at].reason;
    });
  };
}
