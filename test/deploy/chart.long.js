import assert from 'node:assert/strict';
import { rootCertificates } from 'node:tls';
import fc from 'fast-check';
import { FUNCTION_NAMES } from '../../deploy/functions.ts';
import { API_SERVICE, CDI, conditionOf, defineCdi } from '../support/cdi.js';
import { afterTest } from '../support/cleanup.js';
import { startReflex } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { eventually, found } from '../support/wait.js';
import { assertSameAsCommand, CHART, helm, releaseArgs, findHelm, runUninstallHook } from './chart-support.js';
import { defineKnative, tokenOf } from './support.js';

const namespace = 'reflex-system';
const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
const ROLE = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };
const SOURCE = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace, name: 'event-source' } };
const WEBHOOKS = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: { name: `${namespace}.kube-reflex.dev` },
};

describe('the Helm chart, with helm', function () {
  this.timeout(400_000);
  before(findHelm);

  async function freshCluster() {
    const cluster = await startCluster();
    afterTest(() => cluster.stop());
    const deploy = (values, ...more) =>
      helm(
        [
          'upgrade',
          '--install',
          '--create-namespace',
          ...releaseArgs(namespace, { knative: false, ...values }),
          ...more,
        ],
        cluster.kubeconfig,
      );
    return { cluster, deploy };
  }

  const asAccount = async (cluster, name) => [
    '--kubeconfig',
    cluster.kubeconfigWith({ user: { token: await tokenOf(cluster, namespace, name) } }),
  ];

  const uninstall = (cluster) =>
    Promise.all([
      helm(['uninstall', 'reflex', '--namespace', namespace], cluster.kubeconfig),
      runUninstallHook(cluster),
    ]);

  it('passes helm lint', async () => {
    const report = await helm(['lint', '--strict', CHART, '--namespace', namespace, '--set', 'image.repository=ours']);
    assert.match(report, /0 chart\(s\) failed/);
  });

  it('equals what the command prints, for settings that it was not generated from', async () => {
    const quantities = fc.constantFrom({ cpu: '2' }, { memory: '2Gi' }, { cpu: '1500m', memory: '1Gi' });
    const fixed = {
      knative: false,
      broker: true,
      ping: true,
      replicas: 3,
      openshift: true,
      monitoring: true,
      networkPolicy: false,
      catalogCache: '5G',
      externalUrl: 'http://example.com/catalogs',
      tlsSecret: '123',
      globalPullSecret: 'true/no',
      insecureRegistries: ['example.com:5000'],
      registryCa: `${rootCertificates[0]}\n`,
      registriesConf: '# none\n',
    };
    const halfTheTime = (arbitrary) => fc.oneof(fc.constant(undefined), arbitrary);
    const settings = fc.record({
      ...Object.fromEntries(Object.entries(fixed).map(([name, value]) => [name, halfTheTime(fc.constant(value))])),
      functions: fc.shuffledSubarray([...FUNCTION_NAMES], { minLength: 1 }),
      requests: halfTheTime(quantities),
      limits: halfTheTime(quantities),
    });
    const allowed = (values) => {
      const refused = values.knative === false ? ['broker', 'ping', values.replicas && 'catalogCache'] : ['tlsSecret'];
      return Object.entries(values).filter(([name, value]) => value !== undefined && !refused.includes(name));
    };
    const isSame = (values) => assertSameAsCommand(Object.fromEntries(allowed(values)), '2026');
    await fc.assert(fc.asyncProperty(settings, isSame), { numRuns: 60, unbiased: true, endOnFailure: true });
  });

  it("installs, upgrades and uninstalls, and leaves the CRDs, users' objects and no finalizer", async () => {
    const { cluster, deploy } = await freshCluster();
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } });
    await deploy();
    const crds = await cluster.list(CRD);
    const [cdi] = await cluster.list({ apiVersion: CDI, kind: 'CDI' });
    assert.equal(cdi.metadata.name, 'cdi');

    const roles = (await cluster.list(ROLE)).filter(({ metadata }) => metadata.name.startsWith('cdi.kubevirt.io:'));
    assert.equal(roles.length, 5);

    const flags = ['--system-namespace', namespace, '--image', 'job', ...(await asAccount(cluster, 'kube-reflex'))];
    const running = await startReflex(['run', ...flags]);
    const storageClassName = 'slow';
    await cluster.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: storageClassName },
      provisioner: 'never.example.com',
    });
    await cluster.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'CSIDriver',
      metadata: { name: 'never.example.com' },
      spec: {},
    });
    const tenant = await cluster.namespace();
    const catalog = await cluster.create({
      apiVersion: 'olm.operatorframework.io/v1',
      kind: 'ClusterCatalog',
      metadata: { name: 'operators' },
      spec: { source: { type: 'Image', image: { ref: 'localhost:1/nothing:here' } } },
    });
    const volume = await cluster.create({
      apiVersion: CDI,
      kind: 'DataVolume',
      metadata: { namespace: tenant, name: 'disk' },
      spec: {
        source: { blank: {} },
        pvc: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '8Mi' } } },
      },
    });
    const claim = await found(() => cluster.get({ ...volume, apiVersion: 'v1', kind: 'PersistentVolumeClaim' }));
    const ourFinalizers = async () =>
      (await Promise.all([catalog, volume, claim].map((each) => cluster.get(each))))
        .flatMap(({ metadata }) => metadata.finalizers ?? [])
        .filter((name) => !name.startsWith('kubernetes.io/'));
    await found(async () => conditionOf(await cluster.get(catalog), 'Progressing'));
    await eventually(async () => (await ourFinalizers()).length >= 2);

    // As the frontend does when it starts, upon which the APIService is registered.
    const hooks = await cluster.get(WEBHOOKS);
    const caBundle = btoa(rootCertificates[0]);
    await cluster.patch(hooks, {
      webhooks: hooks.webhooks.map((each) => ({ ...each, clientConfig: { ...each.clientConfig, caBundle } })),
    });
    await found(() => cluster.get(API_SERVICE));
    await cluster.patch(cdi, { spec: { config: { preallocation: true } } });

    for (const [replicas, strategy] of [
      [2, 'RollingUpdate'],
      [1, 'Recreate'],
    ]) {
      await deploy({ replicas, image: { repository: 'ours', tag: `v${replicas}` } });
      const { spec } = await cluster.get(SOURCE);
      assert.deepEqual(
        [spec.replicas, spec.strategy.type, spec.template.spec.containers[0].image],
        [replicas, strategy, `ours:v${replicas}`],
      );
    }
    assert.equal((await cluster.get(hooks)).webhooks[0].clientConfig.caBundle, caBundle);

    // The process runs on, as a pod does in its grace period.
    await uninstall(cluster);
    await eventually(async () => (await cluster.get(API_SERVICE)) === undefined);
    await running.stop();
    assert.deepEqual(await ourFinalizers(), []);
    for (const kept of [...crds, ...roles, cdi, catalog, volume, claim]) {
      const { uid, deletionTimestamp } = (await cluster.get(kept)).metadata;
      assert.deepEqual([uid, deletionTimestamp], [kept.metadata.uid, undefined]);
    }
    const kinds =
      'clusterrole,clusterrolebinding,role,rolebinding,sa,svc,deploy,job,netpol,mutatingwebhookconfiguration';
    assert.equal(
      await cluster.kubectl(['get', kinds, '-A', '-l', 'app.kubernetes.io/name=kube-reflex', '-o', 'name']),
      '',
    );

    await deploy();
    assert.equal((await cluster.get(cdi)).spec.config.preallocation, true);
  });

  it('moves between the install modes by upgrades, and keeps nothing of the last one', async function () {
    const { cluster, deploy } = await freshCluster();
    await defineKnative(cluster, this);
    const workloads = () =>
      cluster.kubectl(['get', 'deployment,containersource,sinkbinding,kservice', '-n', namespace, '-o', 'name']);
    const [source, frontend] = ['deployment.apps/event-source', 'deployment.apps/frontend'];
    const services = FUNCTION_NAMES.toSorted().map((name) => `service.serving.knative.dev/${name}`);
    for (const [values, expected] of [
      [{ knative: true }, [source, frontend, ...services]],
      [
        { knative: true, broker: true, ping: true },
        [frontend, 'containersource.sources.knative.dev/event-source', ...services],
      ],
      [
        { knative: true, broker: true, replicas: 2 },
        [source, frontend, 'sinkbinding.sources.knative.dev/event-source', ...services],
      ],
      [{ knative: false }, [source]],
    ]) {
      await deploy(values);
      assert.deepEqual((await workloads()).trim().split('\n'), expected);
    }

    // A finalizer keeps each at the version of its deletion. The webhooks own the APIService, and must go first.
    const held = [WEBHOOKS, { apiVersion: 'v1', kind: 'Service', metadata: { namespace, name: 'frontend' } }];
    for (const each of held) await cluster.patch(each, { metadata: { finalizers: ['example.com/held'] } });
    await uninstall(cluster);
    const [first, second] = await Promise.all(held.map(async (each) => (await cluster.get(each)).metadata));
    assert.ok(first.deletionTimestamp && Number(first.resourceVersion) < Number(second.resourceVersion));
    assert.equal(await workloads(), '');
  });

  it("adds the CRDs that are missing beside CDI's, and leaves those and the CDI object as they are", async () => {
    const { cluster, deploy } = await freshCluster();
    await defineCdi(cluster);
    const name = 'datavolumes.cdi.kubevirt.io';
    const { spec } = await cluster.get({ ...CRD, metadata: { name } });
    spec.versions[0].schema.openAPIV3Schema.description = "CDI's own";
    await cluster.patch({ ...CRD, metadata: { name } }, { spec });
    const role = await cluster.create({
      ...ROLE,
      metadata: { name: 'cdi.kubevirt.io:view' },
      rules: [{ apiGroups: ['cdi.kubevirt.io'], resources: ['objecttransfers'], verbs: ['get'] }],
    });
    const cdi = await cluster.create({ apiVersion: CDI, kind: 'CDI', metadata: { name: 'theirs' }, spec: {} });
    const theirs = [role, cdi, ...(await cluster.list(CRD))];

    // Helm 4 would else apply its CRDs over those that exist, and stop at the conflict.
    await deploy({}, ...((await helm(['version', '--short'])).startsWith('v3.') ? [] : ['--server-side=false']));
    assert.ok(await cluster.get({ ...role, metadata: { name: 'cdi.kubevirt.io:clone-sourcer' } }));
    assert.ok(await cluster.get({ ...CRD, metadata: { name: 'clustercatalogs.olm.operatorframework.io' } }));
    await uninstall(cluster);
    for (const each of theirs) assert.deepEqual(await cluster.get(each), each);
    assert.equal((await cluster.list({ apiVersion: CDI, kind: 'CDI' })).length, 1);
  });
});
