import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { FUNCTION_NAMES } from '../../deploy/functions.ts';
import { scratchFolder } from '../support/cleanup.js';
import { reflex, spawnReflex } from '../support/cli.js';
import { sharedCluster } from '../support/cluster.js';
import { unique } from '../support/wait.js';
import { defineKnative, manifests } from './support.js';

const kindsIn = ({ documents }) => new Set(documents.map(({ kind }) => kind));
const podsIn = ({ documents }) => documents.flatMap(({ spec }) => spec?.template ?? []);
const named = (documents, kind, name) => documents.find((each) => each.kind === kind && each.metadata.name === name);

function registryFlags(encode = (text) => text) {
  const [ca, conf] = ['ca.pem', 'registries.conf'].map((name) => join(scratchFolder(), name));
  writeFileSync(ca, encode(rootCertificates[0]));
  writeFileSync(
    conf,
    encode('[[registry]]\r\nlocation = "example.com"\r\n[[registry.mirror]]\r\nlocation = "mirror.example.com"\r\n'),
  );
  return ['--registry-ca', ca, '--registries-conf', conf, '--insecure-registry', 'registry.example.com:5000'];
}

describe('reflex manifests', () => {
  it('prints what is committed under deploy/, with no cluster at hand', async () => {
    const { stdout } = await reflex(['manifests', '--image', 'kube-reflex:latest']);
    const committed = readFileSync(new URL('../../deploy/kube-reflex.yaml', import.meta.url), 'utf8');
    assert.ok(stdout === committed, 'deploy/kube-reflex.yaml is out of step: run "npm run manifests"');
  });

  it('gives each function a cluster-local Service that scales to zero, under its own account', async () => {
    const { documents, warnings } = await manifests();
    const services = documents.filter(({ apiVersion }) => apiVersion === 'serving.knative.dev/v1');
    assert.deepEqual([services.map(({ metadata }) => metadata.name), warnings], [FUNCTION_NAMES.toSorted(), '']);
    for (const { metadata, spec } of services) {
      const { annotations } = spec.template.metadata;
      assert.equal(metadata.labels['networking.knative.dev/visibility'], 'cluster-local');
      assert.deepEqual(
        [annotations['autoscaling.knative.dev/min-scale'], annotations['autoscaling.knative.dev/window']],
        ['0', '6s'],
      );
      assert.equal(spec.template.spec.serviceAccountName, metadata.name);
      // Anything else would need a Knative feature flag.
      assert.equal(spec.template.spec.securityContext, undefined);
      assert.ok(spec.template.spec.volumes.every(({ emptyDir }) => emptyDir));
    }
    assert.ok(documents.flatMap(({ rules = [] }) => rules).every((rule) => !JSON.stringify(rule).includes('*')));
  });

  it('deploys a subset with nothing for the others, and warns if that is incomplete', async () => {
    const alone = await manifests('--functions', 'on-crd-deleted', '--openshift', '--broker');
    assert.doesNotMatch(alone.text, /cdi\.kubevirt\.io|catalog|pull-secret|trusted-ca|persistentvolume/);
    assert.equal(alone.warnings, '');
    assert.match(
      (await manifests('--functions', 'on-storage-available')).warnings,
      /incomplete without on-snapshot-ready/,
    );
  });

  it('prints standbys with a Lease that they alone may hold, and binds them to the Broker', async () => {
    for (const [flags, account] of [
      [[], 'event-source'],
      [['--broker'], 'event-source'],
      [['--no-knative'], 'kube-reflex'],
    ]) {
      const { documents } = await manifests('--replicas', '3', ...flags);
      const { replicas, strategy, template } = named(documents, 'Deployment', 'event-source').spec;
      assert.deepEqual([replicas, strategy.type], [3, 'RollingUpdate']);
      assert.ok(template.spec.containers[0].args.includes('--leader-elect'));
      const leases = { apiGroups: ['coordination.k8s.io'], resources: ['leases'] };
      assert.deepEqual(named(documents, 'Role', 'kube-reflex:event-source').rules.slice(-2), [
        { ...leases, resourceNames: ['event-source'], verbs: ['get', 'patch'] },
        { ...leases, verbs: ['create'] },
      ]);
      assert.equal(named(documents, 'RoleBinding', 'kube-reflex:event-source').subjects[0].name, account);
      assert.equal(named(documents, 'ContainerSource', 'event-source'), undefined);
      assert.deepEqual(
        named(documents, 'SinkBinding', 'event-source')?.spec.subject,
        flags.includes('--broker') ? { apiVersion: 'apps/v1', kind: 'Deployment', name: 'event-source' } : undefined,
      );
    }
    const { documents, text } = await manifests();
    assert.equal(named(documents, 'Deployment', 'event-source').spec.strategy.type, 'Recreate');
    assert.doesNotMatch(text, /--leader-elect/);
  });

  it("lets those that fill volumes read one Secret, the signing key, and no tenant's", async () => {
    const { documents } = await manifests();
    for (const name of ['on-storage-available', 'on-snapshot-ready']) {
      const reading = documents
        .filter(({ metadata }) => metadata.name === `kube-reflex:${name}`)
        .flatMap(({ metadata, rules = [] }) => rules.map((rule) => ({ namespace: metadata.namespace, ...rule })))
        .filter(({ resources, verbs }) => resources.includes('secrets') && verbs.some((verb) => verb !== 'create'));
      assert.deepEqual(
        reading.map(({ namespace, resourceNames, verbs }) => [namespace, resourceNames, verbs]),
        [['kube-reflex', ['signing-key'], ['get']]],
      );
    }
  });

  it('admits to the event source the namespaces of its callers, or everyone if those cannot be told', async () => {
    const openshift = ['openshift-monitoring', 'openshift-user-workload-monitoring'];
    for (const [flags, namespaces, ports] of [
      [[], ['kube-reflex'], [8080]],
      [['--broker', '--openshift'], ['kube-reflex', 'knative-eventing', ...openshift], [8080]],
      [['--monitoring'], undefined, [8080]],
      [['--no-knative'], undefined, [8080, 8443, 8444]],
    ]) {
      const printed = await manifests(...flags);
      const { podSelector, policyTypes, ingress } = named(printed.documents, 'NetworkPolicy', 'event-source').spec;
      const pod = podsIn(printed).find(({ spec }) => /^(source|run)$/.test(spec.containers[0].args[0]));
      assert.deepEqual([podSelector.matchLabels, policyTypes], [pod.metadata.labels, ['Ingress']]);
      assert.deepEqual(
        ingress.map((rule) => [rule.from?.[0].namespaceSelector.matchExpressions[0].values, rule.ports]),
        [[namespaces, ports.map((port) => ({ port }))]],
      );
    }
    assert.ok(!kindsIn(await manifests('--no-network-policy')).has('NetworkPolicy'));
  });

  it('prints the CRDs apart, marked against pruning', async () => {
    const printed = (await manifests('--crds')).documents;
    const documents = printed.filter(({ kind }) => kind === 'CustomResourceDefinition');
    assert.ok(printed.some(({ metadata }) => metadata.name === 'cdi.kubevirt.io:clone-sourcer'));
    assert.equal(documents.length, readdirSync(new URL('../../deploy/crds', import.meta.url)).length);
    for (const { metadata } of documents)
      assert.match(metadata.annotations['argocd.argoproj.io/sync-options'], /Prune=false/);
    assert.deepEqual(
      (await manifests('--crds', '--functions', 'on-catalog-poll')).documents.map(({ spec }) => spec.names.kind),
      ['ClusterCatalog'],
    );
  });

  it('reads a CA and a registries.conf as PowerShell saves them', async () => {
    const saved = await manifests(...registryFlags((text) => Buffer.from(`\ufeff${text}`, 'utf16le')));
    assert.equal(saved.text, (await manifests(...registryFlags())).text);
  });

  it('refuses flags that make no sense, and keeps text from being expanded in a pod', async () => {
    for (const [flags, cause] of [
      [[], /pass --image/],
      [['--image', 'x', '--no-knative', '--broker'], /cannot be used with/],
      [['--image', 'x', '--catalog-cache', 'big'], /takes a size/],
      [['--image', 'x', '--registry-ca', '/no/such/file'], /\/no\/such\/file/],
    ]) {
      const { code, stdout, stderr } = await reflex(['manifests', ...flags]);
      assert.deepEqual([code > 0, stdout, cause.test(stderr)], [true, '', true], stderr);
    }
    assert.ok((await manifests('--external-url', 'http://example.com/$(HOME)')).text.includes('example.com/$$(HOME)'));
  });

  describe('on a real API server', () => {
    let cluster, knative;
    before(async () => {
      cluster = await sharedCluster();
      await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'openshift-config' } });
    });

    const installKnativeKinds = (test) => (knative ??= defineKnative(cluster, test));

    for (const [form, flags, kinds] of [
      ['the default form', [], ['Deployment']],
      ['a Broker and pings', ['--broker', '--ping'], ['Broker', 'Trigger', 'ContainerSource', 'PingSource']],
      ['standbys behind a Broker', ['--broker', '--replicas', '2'], ['Deployment', 'SinkBinding']],
      ['OpenShift', ['--openshift'], ['ServiceMonitor', 'PrometheusRule', 'ConfigMap']],
      [
        'a cache and registry settings',
        ['--catalog-cache', '1Gi', registryFlags],
        ['PersistentVolumeClaim', 'ConfigMap'],
      ],
      ['no Knative', ['--no-knative'], ['Deployment']],
      [
        'no Knative, with everything',
        ['--no-knative', '--openshift', '--catalog-cache', '1Gi', registryFlags],
        ['PersistentVolumeClaim'],
      ],
    ]) {
      it(`takes ${form} under strict validation, and its pods at the restricted level`, async function () {
        if (!flags.includes('--no-knative')) await installKnativeKinds(this);
        const namespace = unique('reflex');
        const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
        await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } });
        const printed = await manifests(
          '--system-namespace',
          namespace,
          ...flags.flatMap((flag) => (typeof flag === 'function' ? flag() : flag)),
        );
        for (const kind of kinds) assert.ok(kindsIn(printed).has(kind), kind);
        for (const kind of ['Namespace', 'CustomResourceDefinition']) assert.ok(!kindsIn(printed).has(kind), kind);

        const items = printed.documents.filter(({ apiVersion }) => !/^(monitoring|route)\./.test(apiVersion));
        await cluster.kubectl(
          ['create', '--validate=strict', '-f', '-'],
          JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
        );
        const pods = { apiVersion: 'v1', resource: 'pods', namespace };
        const query = { dryRun: 'All', fieldValidation: 'Strict' };
        for (const { metadata, spec } of podsIn(printed)) {
          const ofPod = {
            ...spec,
            containerConcurrency: undefined,
            timeoutSeconds: undefined,
            responseStartTimeoutSeconds: undefined,
          };
          await cluster.api.create(pods, { metadata: { ...metadata, name: 'pod' }, spec: ofPod }, { query });
        }
        // Each pod's arguments get past the parser, and stop only for want of what the pod would have.
        const ends = await Promise.all(
          podsIn(printed).map(
            ({ spec }) => spawnReflex(spec.containers[0].args, { env: { K_SINK: 'http://sink' } }).ended,
          ),
        );
        for (const { stderr } of ends) assert.match(stderr, /no cluster is chosen|identity\/token/);
      });
    }

    it('has doctor say why a deployment does not start, in the words of Knative and the kubelet', async function () {
      await installKnativeKinds(this);
      const namespace = await cluster.namespace();
      const flags = ['--system-namespace', namespace, '--functions', 'on-crd-deleted,on-catalog-poll'];
      const { documents } = await manifests(...flags);
      const services = documents.filter(({ kind }) => kind === 'Service');
      for (const each of [...documents.filter(({ kind }) => kind === 'ServiceAccount'), ...services])
        await cluster.create(each);
      const [catalog, guard] = services;
      const ready = (status) => ({ status: { observedGeneration: 1, conditions: [{ type: 'Ready', status }] } });
      await cluster.patch(catalog, ready('Unknown'), 'status');
      await cluster.patch(guard, ready('True'), 'status');
      await cluster.patch(guard, { spec: { template: { spec: { timeoutSeconds: 5 } } } });
      const reasons = ['ErrImagePull', 'ImagePullBackOff', 'CrashLoopBackOff'];
      for (const [index, { metadata, spec }] of podsIn({ documents }).entries()) {
        const pod = await cluster.create({
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { ...metadata, namespace, name: `pod-${index}` },
          spec: {
            ...spec,
            containerConcurrency: undefined,
            timeoutSeconds: undefined,
            responseStartTimeoutSeconds: undefined,
          },
        });
        const state = { waiting: { reason: reasons[index], message: 'the cause' } };
        await cluster.patch(pod, { status: { containerStatuses: [{ name: 'reflex', state }] } }, 'status');
      }

      const { stdout } = await reflex(['doctor', '--kubeconfig', cluster.kubeconfig, ...flags]);
      for (const fault of [
        /pods of on-catalog-poll, on-crd-deleted cannot run: ImagePullFailed: the cause\n.*right --image\n/,
        /pods of event-source cannot run: CrashLoopBackOff: the cause\n.*logs --previous .*pod\/pod-2/,
        /on-catalog-poll is not ready: it is still starting/,
        /on-crd-deleted is not ready: its controller has yet to see the last change/,
      ])
        assert.match(stdout, fault);
    });
  });
});
