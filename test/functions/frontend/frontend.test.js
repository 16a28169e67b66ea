import assert from 'node:assert/strict';
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { randomBytes, X509Certificate } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { issueLeaf } from '../../../adapters/http/issue.ts';
import { silentLog } from '../../../adapters/runtime/log.ts';
import { boundRole, RBAC } from '../../../deploy/manifests/accounts.ts';
import { cdiRoles } from '../../../deploy/manifests/user-roles.ts';
import { startFrontend } from '../../../functions/frontend/index.ts';
import { tokenFor } from '../../../functions/frontend/tokens.ts';
import { API_SERVICE, CDI, cdiDeployment, conditionOf } from '../../support/cdi.js';
import { afterTest, scratchFolder } from '../../support/cleanup.js';
import { clusterAt } from '../../support/cluster.js';
import { eventually, found, unique } from '../../support/wait.js';
import { assertHolds, MIB, need, sampleDisk, tarOf } from '../jobs/harness.js';
import { cdi, claimOf, CONFIG, jobOf, RWO, size, together } from '../on-storage-available/fixtures.js';
import { useWorld } from './fixtures.js';

const REQUESTER = 'kube-reflex.dev/requester';

describe('the frontend', () => {
  const world = useWorld();
  const disk = sampleDisk();
  const secret = (name) =>
    world.cluster.get({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'kube-reflex', name } });
  const finished = (claim) =>
    world.until(claimOf(claim), ({ metadata }) => metadata.annotations[cdi('storage.pod.phase')] === 'Succeeded');
  const holds = async (claim, bytes = disk) => assertHolds(await world.node.pathOf(await finished(claim)), bytes);
  const plainKind = (apiVersion, kind) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${kind.toLowerCase().replace(/y$/, 'ie')}s.${apiVersion.split('/')[0]}` },
    spec: {
      group: apiVersion.split('/')[0],
      scope: kind === 'Proxy' ? 'Cluster' : 'Namespaced',
      names: { kind, plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s` },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  });

  together('an upload', {
    async 'fills its disk once, and its token is then of no use'() {
      const { volume, token } = await world.awaiting();
      assert.match(await world.send(token, gzipSync(disk)), /^200 /);
      await world.phase(volume, 'Succeeded');
      assert.match(await world.send(token, randomBytes(MIB)), /^409 .*has been filled already/);
      await assert.rejects(world.tokenFor(volume), /has been filled already/);
      await holds(volume);
    },

    async 'is refused with a wrong or expired token, or one for another claim, tenant or user'() {
      const { volume, token } = await world.awaiting();
      const grant = JSON.parse(Buffer.from(token.split('.')[0], 'base64url'));
      const key = atob((await secret('signing-key')).data.key);
      for (const [wrong, answer] of [
        ['', /^401 /],
        [tokenFor(grant, 'a guess'), /^401 .*needs "Authorization: Bearer"/],
        [tokenFor({ ...grant, expires: Date.now() - 1 }, key), /^401 .*expired/],
        [tokenFor({ ...grant, uid: volume.metadata.uid }, key), /^401 .*an earlier PVC/],
      ])
        assert.match(await world.send(wrong, 'x'), answer);
      await assert.rejects(world.tokenFor({ metadata: { namespace: 'default', name: 'theirs' } }), { status: 403 });
      await assert.rejects(world.tokenFor(await world.addClaim()), /takes no upload/);
      const path = `/apis/upload.cdi.kubevirt.io/v1beta1/namespaces/${world.namespace}/uploadtokenrequests`;
      const unproven = {
        url: `https://127.0.0.1:${world.replica.apiPort}`,
        path,
        headers: { 'x-remote-user': 'admin' },
      };
      assert.match(
        await world.send('', JSON.stringify({ spec: { pvcName: volume.metadata.name } }), unproven),
        /^401 /,
      );
      assert.equal((await world.cluster.get(volume)).status.phase, 'UploadReady');
    },

    async 'that is too large, stalls or breaks off leaves nothing, and can be sent again'() {
      const { volume, token } = await world.awaiting();
      const begun = (length) => {
        const sending = world.open(token, { headers: { 'content-length': length } });
        sending.write(randomBytes(MIB));
        return sending;
      };
      const whenFree = (attempt) =>
        found(async () => await attempt().then((answer) => !answer.startsWith('409') && answer));
      assert.match(await begun(64 * MIB).answer, /^400 .*too small to contain image/);
      const stalled = begun(4 * MIB);
      await sleep(1500);
      assert.match(await world.send(token, disk), /^409 another upload/);
      assert.match(await stalled.answer, /^408 .*sent nothing for/);
      const broken = begun(4 * MIB);
      await sleep(500);
      broken.destroy();
      assert.match(await whenFree(() => world.send(token, '<!DOCTYPE html><html>')), /^400 /);
      assert.equal((await world.cluster.get(volume)).status.phase, 'UploadReady');
      assert.match(await whenFree(() => world.send(token, disk, { path: '/v1beta1/upload-async' })), /^200 /);
      await holds(volume);
    },

    async 'comes as a form, into a PVC that names a VolumeUploadSource'() {
      const name = unique('source');
      const claim = await world.addClaim(
        {},
        { dataSourceRef: { apiGroup: 'cdi.kubevirt.io', kind: 'VolumeUploadSource', name } },
      );
      await world.tenant.create({
        apiVersion: CDI,
        kind: 'VolumeUploadSource',
        metadata: { namespace: world.namespace, name },
        spec: {},
      });
      await world.until(claim, ({ metadata }) => metadata.annotations?.[cdi('storage.pod.ready')] === 'true');
      const form = new FormData();
      form.append('file', new Blob([disk]), 'disk.img');
      const encoded = new Response(form);
      const options = {
        path: '/v1beta1/upload-form-async',
        headers: { 'content-type': encoded.headers.get('content-type') },
      };
      const [token, body] = [await world.tokenFor(claim), Buffer.from(await encoded.arrayBuffer())];
      assert.match(await world.send(token, body.subarray(0, 2 * MIB), options), /^400 .*not whole/);
      await eventually(async () => assert.match(await world.send(token, body, options), /^200 /));
      await holds(claim);
    },

    async 'counts up, and so does an import'() {
      const slowly = async (stream, volume) => {
        let sent = 0;
        const seen = world.until(await volume, ({ status }) => /^[1-9]\d?\.\d\d%$/.test(status?.progress ?? ''));
        while (!(await Promise.race([seen, sleep(500)])))
          stream.write(disk.subarray(sent, (sent += sent ? 4096 : MIB)));
        stream.end(disk.subarray(sent));
        assert.equal((await world.phase(await volume, 'Succeeded')).status.progress, '100.0%');
        await holds(await volume);
      };
      const headers = { 'content-length': disk.length };
      let imported;
      const served = new Promise((resolve) => {
        const url = world.site.serve((_, response) => resolve(slowly(response.writeHead(200, headers), imported)));
        imported = url.then((each) => world.importing({ http: { url: each } }));
      });
      const { volume, token } = await world.awaiting();
      await Promise.all([served, slowly(world.open(token, { headers }), volume)]);
    },

    async "has a pod with CDI's label and the DataVolume's, and a claim for scratch under a LimitRange"() {
      const namespace = await world.addNamespace();
      const limits = [{ type: 'Container', default: { 'ephemeral-storage': '1Mi' } }];
      await world.cluster.create({
        apiVersion: 'v1',
        kind: 'LimitRange',
        metadata: { namespace, name: 'small' },
        spec: { limits },
      });
      const { volume } = await world.awaiting({ metadata: { namespace, labels: { team: 'a', 'job-name': 'mine' } } });
      const { metadata, spec } = (await world.cluster.get(jobOf(volume, 'upload'))).spec.template;
      assert.deepEqual([metadata.labels.team, metadata.labels['cdi.kubevirt.io']], ['a', 'cdi-upload-server']);
      assert.match(
        spec.volumes.find(({ name }) => name === 'scratch').persistentVolumeClaim.claimName,
        /^tmp-scratch-/,
      );
    },
  });

  it('takes what virtctl sends for a tenant who may only edit', async function () {
    if (spawnSync('virtctl', ['--help']).error) {
      console.log('      skipped: virtctl is not on the PATH');
      this.skip();
    }
    need(this, 'qemu-img');
    const [raw, qcow2, tar, ca] = ['raw', 'qcow2', 'tar', 'ca'].map((name) => join(scratchFolder(), name));
    writeFileSync(raw, disk);
    writeFileSync(tar, await tarOf({ name: 'notes', data: 'hello' }));
    writeFileSync(ca, world.frontend.ca);
    execFileSync('qemu-img', ['convert', '-O', 'qcow2', raw, qcow2]);
    const env = { ...process.env, KUBECONFIG: world.tenant.kubeconfig, SSL_CERT_FILE: ca };
    const upload = async (kind, name, ...flags) => {
      const args = [
        'image-upload',
        kind,
        name,
        '-n',
        world.namespace,
        '--uploadproxy-url',
        world.replica.uploadUrl,
        ...flags,
      ];
      await promisify(execFile)('virtctl', args, { env });
      return { metadata: { namespace: world.namespace, name } };
    };
    const made = ['--size', '32Mi', '--force-bind'];
    const mark = { 'storageclass.kubernetes.io/is-default-class': 'true' };
    const storageClass = await world.node.addClass({ annotations: mark, volumeBindingMode: 'WaitForFirstConsumer' });
    afterTest(() =>
      world.cluster.delete({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: storageClass } }),
    );
    await world.until({ apiVersion: CDI, kind: 'StorageProfile', metadata: { name: storageClass } }, ({ status }) =>
      Boolean(status),
    );
    const { volume } = await world.awaiting();
    const [archive, ...disks] = await Promise.all([
      upload('dv', 'archive', ...made, '--archive-path', tar),
      upload('dv', 'dv', ...made, '--image-path', qcow2, '--datasource'),
      upload('pvc', 'pvc', ...made, '--image-path', qcow2),
      upload('dv', volume.metadata.name, '--no-create', '--image-path', raw),
      upload('pvc', (await world.addClaim()).metadata.name, '--no-create', '--image-path', raw),
    ]);
    for (const each of disks) await holds(each);
    assert.equal(readFileSync(await world.node.pathOf(archive, 'notes'), 'utf8'), 'hello');
    assert.ok(await world.cluster.get({ apiVersion: CDI, kind: 'DataSource', ...disks[0] }));
  });

  describe('a clone from another namespace', () => {
    let golden;
    before(async () => {
      await Promise.all([
        ...cdiRoles().map((role) => world.cluster.apply(role)),
        world.cluster.define(plainKind('kubevirt.io/v1', 'VirtualMachine')),
      ]);
      const namespace = await world.cluster.namespace('golden');
      world.namespaces.push(namespace);
      golden = { namespace, name: 'image' };
      for (const name of ['image', 'private'])
        await world.node.write(await world.addClaim({ namespace, name }), name === 'image' ? disk : randomBytes(MIB));
    });
    const cloneOf = (spec, metadata) => ({
      apiVersion: CDI,
      kind: 'DataVolume',
      metadata: { namespace: world.namespace, generateName: 'clone-', ...metadata },
      spec: { storage: { storageClassName: world.node.storageClass, ...size('8Mi') }, ...spec },
    });
    const refused = (volume, message) => world.says(volume, 'Bound', 'CloneNotAuthorized', message);

    together('goes by who asked', {
      async 'so an administrator needs no grant, and a tenant cannot borrow that'() {
        const theirs = await world.cluster.create(cloneOf({ source: { pvc: golden } }));
        await world.phase(theirs, 'Succeeded');
        await holds(theirs);
        const annotations = { [REQUESTER]: theirs.metadata.annotations[REQUESTER] };
        const copied = await world.tenant.create(cloneOf({ source: { pvc: golden } }, { annotations }));
        const live = await refused(copied, /^system:serviceaccount:default:tenant-\w+ may not clone/);
        assert.equal(conditionOf(live, 'Running').reason, 'Error');
        await assert.rejects(
          world.tenant.patch(copied, { metadata: { annotations } }),
          /can be removed, but not changed/,
        );
        await world.tenant.delete(claimOf(theirs));
        await refused(theirs);
        const again = await world.cluster.create(
          cloneOf({ source: { pvc: golden } }, { annotations: copied.metadata.annotations }),
        );
        const restored = await world.cluster.create(
          cloneOf({ source: { pvc: golden } }, { labels: { 'velero.io/restore-name': 'a' } }),
        );
        await Promise.all([refused(again), refused(restored)]);
      },

      async "but not for what a tenant points that administrator's DataSource at"() {
        const metadata = { namespace: world.namespace, name: unique('source') };
        const source = await world.tenant.create({
          apiVersion: CDI,
          kind: 'DataSource',
          metadata,
          spec: { source: { pvc: golden } },
        });
        const storage = { storageClassName: unique('late'), ...size('8Mi') };
        const volume = await world.cluster.create(
          cloneOf({ storage, sourceRef: { kind: 'DataSource', name: metadata.name } }),
        );
        await world.says(volume, 'Bound', 'ErrClaimNotValid');
        await world.tenant.patch(source, { spec: { source: { pvc: { name: 'private' } } } });
        await refused(volume);
      },

      async 'nor for what a tenant notes on the PVC'() {
        const source = await world.cluster.create({
          apiVersion: CDI,
          kind: 'DataSource',
          metadata: golden,
          spec: { source: { pvc: golden } },
        });
        const annotations = {
          [cdi('storage.usePopulator')]: 'false',
          'kube-reflex.dev/clone-source': `PersistentVolumeClaim/${golden.namespace}/private`,
        };
        const storageClassName = await world.node.addClass({ volumeBindingMode: 'WaitForFirstConsumer' });
        const spec = { storage: { storageClassName, ...size('8Mi') }, sourceRef: { kind: source.kind, ...golden } };
        const volume = await world.phase(
          await world.cluster.create(cloneOf(spec, { annotations })),
          'WaitForFirstConsumer',
        );
        const forged = { [cdi('clonePhase')]: 'HostClone', [cdi('storage.bind.immediate.requested')]: 'true' };
        await world.tenant.patch(claimOf(volume), { metadata: { annotations: forged } });
        await holds(volume);
      },

      async 'and for a VM by its ServiceAccount, whose grant may come late'() {
        const { cluster, namespace } = world;
        const template = { spec: { volumes: [{ name: 'sa', serviceAccount: { serviceAccountName: 'vm-sa' } }] } };
        const vm = await cluster.create({
          apiVersion: 'kubevirt.io/v1',
          kind: 'VirtualMachine',
          metadata: { namespace, name: 'vm' },
          spec: { template },
        });
        const ownerReferences = [
          { apiVersion: vm.apiVersion, kind: vm.kind, name: 'vm', uid: vm.metadata.uid, controller: true },
        ];
        const volume = await cluster.create(cloneOf({ source: { pvc: golden } }, { ownerReferences }));
        await refused(volume, RegExp(`--serviceaccount=${namespace}:vm-sa$`));
        const [, binding] = boundRole({ namespace: golden.namespace, name: 'vm' }, [], {
          kind: 'ServiceAccount',
          namespace,
          name: 'vm-sa',
        });
        await cluster.create({
          ...binding,
          roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cdi.kubevirt.io:clone-sourcer' },
        });
        await eventually(async () => (await world.pass(volume)).reason !== 'CloneNotAuthorized');
        await holds(await world.phase(volume, 'Succeeded'));
      },

      async 'and never by our own rights'() {
        const rule = {
          apiGroups: ['cdi.kubevirt.io'],
          resources: ['datavolumes', 'datavolumes/source'],
          verbs: ['create'],
        };
        const ours = clusterAt(
          await world.cluster.account('kube-reflex', 'on-pvc-deleted', { cluster: [rule], namespaces: {} }),
        );
        const volume = await eventually(() => ours.create(cloneOf({ source: { pvc: golden } }))).finally(() =>
          ours.api.close(),
        );
        await refused(volume, RegExp(`--serviceaccount=${world.namespace}:default$`));
      },
    });
  });

  describe('for the whole cluster', () => {
    it('completes a PVC that asks for its StorageProfile, and no other', async () => {
      const storageClassName = await world.node.addClass({
        provisioner: 'ebs.csi.aws.com',
        parameters: { type: 'io2' },
      });
      await world.until(
        { apiVersion: CDI, kind: 'StorageProfile', metadata: { name: storageClassName } },
        ({ status }) => Boolean(status),
      );
      const labels = { [cdi('applyStorageProfile')]: 'true' };
      const open = { storageClassName, accessModes: undefined, volumeMode: 'FromStorageProfile', ...size('10Mi') };
      const { spec } = await world.addClaim({ labels }, open);
      assert.deepEqual(
        [spec.accessModes, spec.volumeMode, spec.resources],
        [['ReadWriteMany'], 'Block', size(String(2 ** 32)).resources],
      );
      assert.deepEqual(
        (await world.addClaim({}, { storageClassName, accessModes: RWO, ...size('10Mi') })).spec.resources,
        size('10Mi').resources,
      );
    });

    it("tells where it is, and gives the CDI object a status and the CDIConfig OpenShift's Proxy", async () => {
      const { cluster } = world;
      const address = (url) => world.until(CONFIG, ({ status }) => status.uploadProxyURL === url);
      const backend = { service: { name: 'frontend', port: { number: 443 } } };
      await world.own({
        apiVersion: 'networking.k8s.io/v1',
        kind: 'Ingress',
        metadata: { namespace: 'kube-reflex', name: 'up' },
        spec: { rules: [{ host: 'up.example.com', http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } }] },
      });
      await address('up.example.com');
      const installation = await world.own({
        apiVersion: CDI,
        kind: 'CDI',
        metadata: { name: 'cdi' },
        spec: { config: { uploadProxyURLOverride: 'https://else.example' } },
      });
      await address('https://else.example');
      await world.until(
        installation,
        (live) => live.status?.phase === 'Deployed' && conditionOf(live, 'Available').status === 'True',
      );

      await cluster.define(plainKind('config.openshift.io/v1', 'Proxy'));
      await world.own({
        apiVersion: 'config.openshift.io/v1',
        kind: 'Proxy',
        metadata: { name: 'cluster' },
        status: { httpProxy: 'http://me:pw@127.0.0.1:1' },
      });
      await world.until(CONFIG, ({ status }) => status.importProxy?.HTTPProxy === 'http://127.0.0.1:1');
      const volume = await world.importing({ http: { url: 'http://example.com/disk.img' } });
      const { spec } = await world.until(jobOf(volume));
      assert.match(spec.template.spec.containers[0].env[0].value, /"HTTPProxy":"http:\/\/127.0.0.1:1"/);
      assert.equal(spec.template.metadata.labels['cdi.kubevirt.io'], 'importer');
    });

    it('starts two replicas at once with one certificate, and no warning', async () => {
      const warnings = [];
      const options = {
        api: world.cluster.api,
        log: { ...silentLog, warn: (...line) => warnings.push(line) },
        systemNamespace: await world.cluster.namespace(),
        sink: 'http://127.0.0.1:1',
        host: '127.0.0.1',
        ports: { api: 0, upload: 0 },
      };
      const replicas = await Promise.all([startFrontend(options), startFrontend(options)]);
      afterTest(() => Promise.all(replicas.map((replica) => replica.stop())));
      const [one, other] = await Promise.all(replicas.map((replica) => replica.refresh()));
      assert.deepEqual([one, warnings], [other, []]);
    });

    it('renews a certificate that is about to expire, under the same CA', async () => {
      const stored = await secret('frontend-tls');
      const old = await issueLeaf(['frontend'], 1, {
        cert: atob(stored.data['ca.crt']),
        key: atob(stored.data['ca.key']),
      });
      await world.cluster.patch(stored, { stringData: { 'tls.crt': old.cert, 'tls.key': old.key } });
      const { cert } = await eventually(() => world.replica.refresh());
      assert.ok(Date.parse(new X509Certificate(cert).validTo) > Date.now() + 80 * 86_400_000);
      assert.match(await world.send('', ''), /^401 /);
    });

    it('leaves the APIService and admission to CDI while that runs, and is gone with its webhooks', async () => {
      const { cluster } = world;
      await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'cdi' } });
      const upstream = await cluster.create(cdiDeployment('cdi'));
      await world.gone(API_SERVICE);
      const claim = await world.addClaim({ labels: { [cdi('applyStorageProfile')]: 'true' } });
      assert.deepEqual(claim.spec.resources, size('8Mi').resources);
      await cluster.delete(upstream);
      await cluster.patch(await world.until(API_SERVICE), { spec: { service: { namespace: 'cdi', name: 'cdi-api' } } });
      await world.until(API_SERVICE, ({ spec }) => spec.service.name === 'frontend');
      await world.until(API_SERVICE);
      await world.frontend.register([]);
      await world.gone(API_SERVICE);
    });
  });
});
