import assert from 'node:assert/strict';
import { FUNCTION_NAMES } from '../../deploy/functions.ts';
import { CDI, conditionOf, defineCdi } from '../support/cdi.js';
import { reflex, startReflex } from '../support/cli.js';
import { sharedCluster } from '../support/cluster.js';
import { startNode } from '../support/node.js';
import { eventually, found } from '../support/wait.js';
import { followDocs, tokenOf } from './support.js';

// Without a kubelet no pod can run, so the form's one process is started here, under the account that its pod has.
const FORM = { REFLEX_NO_KNATIVE: 'true' };
const ADMISSION = 'admissionregistration.k8s.io/v1';

describe('docs/install.md, followed on a cluster that runs CDI and catalogd', function () {
  this.timeout(180_000);
  let cluster, node, namespace;
  before(async () => {
    cluster = await sharedCluster();
    node = await startNode(cluster);
    namespace = await cluster.namespace();
  });
  after(() => node?.stop());

  const doctor = (...args) => reflex(['doctor', '--kubeconfig', cluster.kubeconfig, ...args]);
  const storage = () => ({
    storageClassName: node.storageClass,
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '8Mi' } },
  });
  const dataVolume = (name, source) => ({
    apiVersion: CDI,
    kind: 'DataVolume',
    metadata: { namespace, name },
    spec: { source, storage: storage() },
  });
  const catalog = {
    apiVersion: 'olm.operatorframework.io/v1',
    kind: 'ClusterCatalog',
    metadata: { name: 'operators' },
    spec: { source: { type: 'Image', image: { ref: 'localhost:1/nothing:here' } } },
  };

  async function deployUpstream(where, names) {
    await cluster.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: where } });
    for (const name of names) {
      const template = { metadata: { labels: { name } }, spec: { containers: [{ name, image: 'upstream' }] } };
      await cluster.create({
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { namespace: where, name },
        spec: { selector: { matchLabels: { name } }, template },
      });
    }
  }

  function addWebhook(kind, name, service) {
    const rules = [
      { apiGroups: ['cdi.kubevirt.io'], apiVersions: ['*'], operations: ['CREATE'], resources: ['dataimportcrons'] },
    ];
    const webhooks = [
      {
        name: 'hook.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        rules,
        clientConfig: { service },
      },
    ];
    return cluster.create({ apiVersion: ADMISSION, kind: `${kind}WebhookConfiguration`, metadata: { name }, webhooks });
  }

  it('has doctor name each thing that a bare cluster lacks, with its fix', async () => {
    const { code, stdout } = await doctor();
    assert.equal(code, 1);
    for (const fault of [
      'kube-reflex is not deployed',
      'Knative Serving is not installed',
      'the CRD datavolumes.cdi.kubevirt.io is missing',
      'there is no CDI object',
    ]) {
      assert.match(stdout, new RegExp(`fail {2}${fault}.*\n {6}fix: \\S`));
    }
  });

  it('stands down, takes over, and uninstalls, with the disks untouched and no finalizer left', async () => {
    await defineCdi(cluster);
    const theirs = await cluster.create({ apiVersion: CDI, kind: 'CDI', metadata: { name: 'theirs' }, spec: {} });
    await deployUpstream('cdi', ['cdi-operator', 'cdi-apiserver', 'cdi-uploadproxy', 'cdi-deployment']);
    await deployUpstream('olmv1-system', ['catalogd-controller-manager']);
    await addWebhook('Mutating', 'cdi-api-datavolume-mutate', { namespace: 'cdi', name: 'cdi-api' });
    await addWebhook('Validating', 'cdi-api-dataimportcron-validate', { namespace: 'cdi', name: 'cdi-api' });
    const finished = await cluster.create(dataVolume('finished', { blank: {} }));
    await cluster.patch(finished, { status: { phase: 'Succeeded' } }, 'status');
    const ownerReferences = [
      { apiVersion: CDI, kind: 'DataVolume', name: 'finished', uid: finished.metadata.uid, controller: true },
    ];
    const annotations = { 'cdi.kubevirt.io/storage.pod.phase': 'Succeeded' };
    const claim = await cluster.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { namespace, name: 'finished', annotations, ownerReferences },
      spec: storage(),
    });
    await node.write(claim, 'a running VM');
    const fresh = await cluster.create(dataVolume('fresh', { blank: {} }));

    await followDocs(cluster, 'install', FORM);
    await cluster.create(catalog);
    const kubeconfig = cluster.kubeconfigWith({
      user: { token: await tokenOf(cluster, 'kube-reflex', 'kube-reflex') },
    });
    const running = await startReflex([
      'run',
      '--kubeconfig',
      kubeconfig,
      '--image',
      node.image,
      '--data-dir',
      node.dataDir,
    ]);
    const examine = async () => (await doctor('--source-url', running.url)).stdout;
    const beside = await examine();
    assert.match(beside, /warn {2}CDI is running \(Deployment cdi\/cdi-deployment\)[^]*warn {2}catalogd is running/);
    for (const name of FUNCTION_NAMES) assert.match(beside, new RegExp(`ok {4}a test event went to ${name} and back`));
    assert.deepEqual([await cluster.get(fresh), await cluster.events(fresh)], [fresh, []]);

    await followDocs(cluster, 'move-from-cdi');
    await followDocs(cluster, 'move-from-catalogd');
    await eventually(async () => (await cluster.get(fresh)).status?.phase === 'Succeeded');
    await found(async () => conditionOf(await cluster.get(catalog), 'Progressing'));
    await eventually(async () => assert.match(await examine(), /\nNo faults\.\n$/));

    await addWebhook('Validating', 'cdi-api-validate', { namespace: 'cdi', name: 'cdi-api' });
    await cluster.create({ apiVersion: CDI, kind: 'CDI', metadata: { name: 'second' }, spec: {} });
    await cluster.kubectl(['delete', 'rolebinding', '-n', 'kube-reflex', 'kube-reflex:on-catalog-poll']);
    const faults = await examine();
    for (const fault of [
      /fix: kubectl delete validatingwebhookconfigurations\/cdi-api-validate\n/,
      /2 CDI objects/,
      /on-catalog-poll may not .*leases in kube-reflex/,
    ])
      assert.match(faults, fault);

    await cluster.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace, name: 'vm' },
      spec: {
        containers: [{ name: 'vm', image: 'vm' }],
        volumes: [{ name: 'disk', persistentVolumeClaim: { claimName: 'finished' } }],
      },
    });
    await cluster.create(dataVolume('held-clone', { pvc: { namespace, name: 'finished' } }));
    const ourFinalizers = async () => {
      const kinds = [catalog, fresh, claim].map(({ apiVersion, kind }) => cluster.list({ apiVersion, kind }));
      return (await Promise.all(kinds))
        .flat()
        .flatMap(({ metadata }) => metadata.finalizers ?? [])
        .filter((name) => !name.startsWith('kubernetes.io/'));
    };
    await eventually(async () => (await ourFinalizers()).length >= 2);
    assert.match((await reflex(['release', '--kubeconfig', cluster.kubeconfig])).stderr, /delete the deployment first/);

    await running.stop();
    await followDocs(cluster, 'uninstall', FORM);
    assert.deepEqual(await ourFinalizers(), []);
    assert.doesNotMatch(
      await cluster.kubectl(['get', 'clusterrole,clusterrolebinding,role,rolebinding', '-A', '-o', 'name']),
      /kube-reflex/,
    );
    for (const kept of [theirs, catalog, finished, fresh])
      assert.equal((await cluster.get(kept)).metadata.deletionTimestamp, undefined);
    assert.equal((await node.read(claim)).toString(), 'a running VM');
  });
});
