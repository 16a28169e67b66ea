import assert from 'node:assert/strict';
import { Api } from '../../../adapters/kubernetes/api.ts';
import { cdiDeployment } from '../../support/cdi.js';
import { afterTest } from '../../support/cleanup.js';
import { startProxy } from '../../support/proxy.js';
import { eventually, unique } from '../../support/wait.js';
import { cdi, claimOf, CONFIG, jobOf, profileOf, RWO, together, useWorld } from './fixtures.js';

const VM_DATA = 'what a VM wrote';

describe('a finished volume', () => {
  const world = useWorld({ loop: false });
  // Both modes, so that no profile is needed.
  const storage = { accessModes: RWO, volumeMode: 'Filesystem' };
  // Only a Job that fills directly ever has the tenant's own PVC.
  const metadata = { annotations: { [cdi('storage.usePopulator')]: 'false' } };
  const blank = () => world.importing({ blank: {} }, { storage, metadata });
  const drive = (volume, phase = 'Succeeded', runtime) =>
    eventually(async () => {
      const reply = await world.pass(volume, runtime);
      assert.equal((await world.cluster.get(volume)).status?.phase, phase, JSON.stringify(reply));
      return reply;
    });

  async function proxied() {
    const proxy = await startProxy(world.cluster, world.kubeconfig);
    const api = new Api({ kubeconfig: proxy.kubeconfig });
    afterTest(() => api.close());
    return { proxy, runtime: { ...world.runtime, api } };
  }

  /** Starts a pass, and resolves once it hangs just before its first `method` request for a `resource`. */
  async function stall(volume, method, resource) {
    const { proxy, runtime } = await proxied();
    let resume;
    proxy.intercept = (request) =>
      !resume &&
      request.method === method &&
      request.path.includes(`/${resource}`) &&
      new Promise((go) => (resume = go));
    // One that loses a race with Kubernetes ends before it gets there.
    const untilHeld = async () => {
      const reply = await world.pass(volume, runtime);
      return resume || reply.reason !== 'Conflict' ? reply : untilHeld();
    };
    const pass = untilHeld();
    await eventually(() => resume !== undefined);
    return () => (resume(), pass);
  }

  async function bound() {
    const volume = await blank();
    await world.pass(volume);
    await world.phase(claimOf(volume), 'Bound');
    return volume;
  }

  async function assertLeftAlone(volume) {
    const job = await world.cluster.get(jobOf(volume));
    assert.notEqual(job?.spec.suspend, false, 'a Job was released');
    await drive(volume);
    assert.equal(await world.cluster.get(jobOf(volume)), undefined);
    assert.deepEqual((await world.pass(volume)).writes, []);
    assert.equal(String(await world.node.read(volume)), VM_DATA);
  }

  it('is not written by a pass that stalled before any of its writes', async () => {
    const stops = [
      ['POST', 'jobs'],
      ['PATCH', 'jobs'],
      ['PATCH', 'persistentvolumeclaims'],
      ['PATCH', 'datavolumes'],
    ];
    await Promise.all(
      stops.map(async (stop) => {
        const volume = await bound();
        const resume = await stall(volume, ...stop);
        await drive(volume);
        await world.node.write(volume, VM_DATA);
        await resume();
        assert.equal((await world.cluster.get(volume)).status.phase, 'Succeeded');
        await assertLeftAlone(volume);
      }),
    );
  });

  it("is not written when one stale pass would release another's Job", async () => {
    const volume = await bound();
    const create = await stall(volume, 'POST', 'jobs');
    const release = await stall(volume, 'PATCH', 'jobs');
    await world.cluster.patch(claimOf(volume), {
      metadata: { annotations: { [cdi('storage.populatedFor')]: volume.metadata.name } },
    });
    await world.node.write(volume, VM_DATA);
    await drive(volume);
    const second = await world.cluster.create({
      ...jobOf(volume),
      spec: suspendedLike(volume),
      metadata: labelled(volume),
    });
    assert.equal((await release()).outcome, 'failed');
    assert.equal((await world.cluster.get(second)).spec.suspend, true);
    await create();
    await assertLeftAlone(volume);
  });
  const labelled = (volume) => ({ ...jobOf(volume).metadata, labels: { 'kube-reflex.dev/task': 'import' } });
  const podSpec = ({ metadata }) => ({
    restartPolicy: 'Never',
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'vm',
        image: 'vm',
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
    volumes: [{ name: 'disk', persistentVolumeClaim: { claimName: metadata.name } }],
  });
  const suspendedLike = (volume) => ({ suspend: true, template: { spec: podSpec(volume) } });

  it('is not written when it took the place of the PVC that a stalled pass saw', async () => {
    const volume = await bound();
    const resume = await stall(volume, 'POST', 'jobs');
    await world.cluster.patch(claimOf(volume), { metadata: { finalizers: null } });
    await world.cluster.deleteAndWait(claimOf(volume));
    const { name } = volume.metadata;
    await world.node.write(
      await world.addClaim({ name, annotations: { [cdi('storage.populatedFor')]: name } }),
      VM_DATA,
    );
    await resume();
    await assertLeftAlone(volume);
  });

  it('cannot take the name of a PVC that a released Job may still mount', async () => {
    // With no such account the Job has no pod, so Kubernetes' own protection lets the PVC go.
    const [deleted, orphaned] = await Promise.all(
      [1, 2].map(async () => {
        const volume = await world.importing({ blank: {} }, { storage, metadata, serviceAccountName: 'not-yet' });
        await drive(volume, 'ImportScheduled');
        return volume;
      }),
    );
    await world.tenant.delete(claimOf(deleted));
    await world.until(claimOf(deleted), ({ metadata }) => String(metadata.finalizers) === 'kube-reflex.dev/import');
    await world.pass(deleted);
    await Promise.all([world.gone(jobOf(deleted)), world.gone(claimOf(deleted))]);

    const address = { ...orphaned.metadata, apiVersion: orphaned.apiVersion, resource: 'datavolumes' };
    await world.tenant.api.delete(address, { propagationPolicy: 'Orphan' });
    await world.gone(orphaned);
    await eventually(async () => {
      await world.pass(orphaned);
      assert.deepEqual((await world.claim(orphaned)).metadata.finalizers, ['kubernetes.io/pvc-protection']);
    });
    assert.equal(await world.cluster.get(jobOf(orphaned)), undefined);
  });

  it('is filled once, though the answer to each kind of write is lost once and passes race', async () => {
    let downloads = 0;
    const url = await world.site.serve((_request, response) => response.end(Buffer.alloc(4096, ++downloads)));
    const volume = await world.importing({ http: { url } }, { storage });
    const { proxy, runtime } = await proxied();
    const lost = new Set();
    proxy.intercept = (request) => {
      const write = `${request.method} ${request.path}`;
      request.loseResponse = (status) =>
        request.method !== 'GET' && status < 300 && !lost.has(write) && lost.add(write);
    };
    await Promise.all([drive(volume, 'Succeeded', runtime), drive(volume, 'Succeeded', runtime)]);
    assert.equal(downloads, 1);
    assert.ok(lost.size >= 6);
    await world.node.write(volume, VM_DATA);
    await assertLeftAlone(volume);
  });

  const time = '2024-01-01T00:00:00Z';
  const stamped = (fields) => ({ lastHeartbeatTime: time, lastTransitionTime: time, ...fields });

  /** A DataVolume and its PVC, as CDI leaves them. */
  async function leftByCdi(source, annotations, { phase = 'Succeeded', claimSpec, ...spec } = {}) {
    const volume = await world.importing(source, spec);
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = volume;
    const complete = { reason: 'Completed', message: 'Import Complete' };
    const claim = await world.addClaim(
      {
        name,
        ownerReferences: [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }],
        annotations: {
          [cdi('createdForDataVolume')]: uid,
          [cdi('storage.condition.running')]: 'false',
          [cdi('storage.condition.running.reason')]: complete.reason,
          [cdi('storage.condition.running.message')]: complete.message,
          ...annotations,
        },
      },
      claimSpec,
    );
    if (!claimSpec) await world.node.write(claim, VM_DATA);
    const conditions = [
      { type: 'Bound', status: 'True', reason: 'Bound', message: `PVC ${name} Bound` },
      { type: 'Ready', status: 'True' },
      { type: 'Running', status: 'False', ...complete },
    ].map(stamped);
    return world.cluster.patch(
      volume,
      { status: { phase, progress: '100.0%', claimName: name, conditions } },
      'status',
    );
  }
  const http = { http: { url: 'http://127.0.0.1:1/disk' } };
  const marked = { [cdi('storage.pod.phase')]: 'Succeeded' };

  together('that CDI left', {
    async 'costs no write, and depends on no class, profile or PV'() {
      const clone = { pvc: { namespace: world.namespace, name: 'long-gone' } };
      for (const [source, mark] of [
        [http, marked],
        [{ upload: {} }, marked],
        [clone, { [cdi('clonePhase')]: 'Succeeded' }],
      ]) {
        const volume = await leftByCdi(source, mark);
        const { outcome, reads, requeueAfterSeconds } = await world.pass(volume);
        assert.deepEqual([outcome, requeueAfterSeconds], ['unchanged', undefined]);
        assert.deepEqual(
          reads.filter(({ kind, labels }) => /^(Storage|CDI|PersistentVolume$|Pod)/.test(kind) && !labels),
          [],
        );
        await assertLeftAlone(volume);
      }
    },

    async 'without a mark gets one, and no Job'() {
      const volume = await leftByCdi(http, {});
      assert.deepEqual(
        (await world.pass(volume)).writes.map(({ kind }) => kind),
        ['PersistentVolumeClaim', 'PersistentVolume'],
      );
      await assertLeftAlone(volume);
    },

    async 'half way, is not called finished'() {
      const dataSourceRef = { apiGroup: 'cdi.kubevirt.io', kind: 'VolumeUploadSource', name: 'a' };
      const checkpoints = [{ previous: '', current: 'a' }];
      const halfway = {
        PopulatorMissing: await leftByCdi(http, marked, { phase: 'ImportInProgress', claimSpec: { dataSourceRef } }),
        UnsupportedSource: await leftByCdi({ vddk: {} }, marked, { phase: 'Paused', checkpoints }),
        ImportFailed: await leftByCdi(http, { [cdi('storage.import.fatalError')]: 'true' }, { phase: 'Failed' }),
      };
      for (const [reason, volume] of Object.entries(halfway)) {
        const reply = await world.pass(volume);
        assert.deepEqual([reply.outcome, reply.reason], ['blocked', reason]);
        assert.notEqual((await world.cluster.get(volume)).status.phase, 'Succeeded');
        assert.equal(await world.cluster.get(jobOf(volume)), undefined);
      }
    },

    async 'to its populator, is imported whatever its mark says'() {
      const dataSourceRef = { apiGroup: 'cdi.kubevirt.io', kind: 'VolumeImportSource', name: 'a' };
      const volume = await leftByCdi({ blank: {} }, marked, {
        phase: 'ImportInProgress',
        claimSpec: { dataSourceRef },
      });
      await drive(volume);
      assert.deepEqual(await world.node.read(volume), Buffer.alloc(7 * 2 ** 20));
    },

    async 'unfinished, is imported once the pod that has it is gone'() {
      const overwrites = { annotations: { 'kube-reflex.dev/overwrite': 'true' } };
      const volume = await leftByCdi({ blank: {} }, {}, { phase: 'ImportInProgress', metadata: overwrites });
      const metadata = { namespace: world.namespace, name: unique('importer') };
      const pod = await world.cluster.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec(volume) });
      assert.match((await world.pass(volume)).message, new RegExp(`waiting for pod ${metadata.name}`));
      assert.equal((await world.cluster.get(jobOf(volume))).spec.suspend, true);
      await world.cluster.delete(pod);
      await drive(volume);
    },
  });

  it('is left to a CDI that runs, but not to a tenant who borrows its name', async () => {
    const deployment = (namespace) => cdiDeployment(namespace, { paused: true });
    await world.cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'cdi' } });
    await world.own(deployment(world.namespace));
    const real = await world.own(deployment('cdi'));
    const { storageClass: name } = world.node;
    const volume = await blank();
    for (const target of [volume, { kind: 'StorageClass', metadata: { name } }, CONFIG]) {
      const { reason, message, writes } = await world.pass(target);
      assert.deepEqual([reason, writes], ['CdiRunning', []]);
      assert.match(message, /cdi\/cdi-deployment/);
    }
    assert.equal(await world.cluster.get(profileOf(name)), undefined);
    await world.cluster.patch(real, { spec: { replicas: 0 } });
    await world.pass(volume);
    assert.ok(await world.cluster.get(claimOf(volume)));
  });
});
