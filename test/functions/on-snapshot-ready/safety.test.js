import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import { CDI } from '../../support/cdi.js';
import { afterTest } from '../../support/cleanup.js';
import { eventually, found } from '../../support/wait.js';
import { useWorldByHand } from './passes.js';
import { cdi, MIB, noteOn, refOf, together, useWorld } from './fixtures.js';

describe('on-snapshot-ready, pass by pass', () => {
  const { world, passUntil, reach, finish, temporary, boundTemporary, throughProxy } = useWorldByHand();
  const volumeOf = ({ spec }) => ({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: spec.volumeName } });

  const deletedIn = (phase, strategy) => async () => {
    const source = await world.addSource();
    const target = await world.clone(source, { strategy, storage: '8Mi' });
    await passUntil(target, async ({ reason, writes }) =>
      phase === 'Rebind'
        ? writes.some(({ kind }) => kind === 'PersistentVolume')
        : reason !== 'Conflict' && noteOn(await world.cluster.get(target), 'clonePhase') === phase,
    );
    if (phase === 'PrepClaim' || phase === 'HostClone') await passUntil(target, () => temporary(target, 'Job'));
    const made = await world.temporaries(target);
    assert.ok(made.length > 0);
    await world.cluster.delete(target);
    await passUntil(target, async () => !(await world.cluster.get(target)));
    await world.tidied(target);
    const claims = [target, ...made].map(({ metadata }) => metadata.uid);
    await eventually(async () => {
      const volumes = await world.cluster.list({ apiVersion: 'v1', kind: 'PersistentVolume' });
      return !volumes.some(({ spec }) => claims.includes(spec.claimRef?.uid));
    });
    assert.deepEqual(await world.node.read(source), source.bytes);
  };

  together('leaves nothing, not even a volume, when the target is deleted in', {
    Snapshot: deletedIn('Snapshot', 'snapshot'),
    SnapshotClone: deletedIn('SnapshotClone', 'snapshot'),
    CSIClone: deletedIn('CSIClone', 'csi-clone'),
    PrepClaim: deletedIn('PrepClaim', 'snapshot'),
    HostClone: deletedIn('HostClone', 'copy'),
    Rebind: deletedIn('Rebind', 'csi-clone'),
  });

  it('follows a change of the source, though a wake-up denies that anything was made for the last', async () => {
    const [earlier, later] = [await world.addSource(), await world.addSource()];
    const request = await world.addCloneSource(earlier);
    const target = await world.addTarget(request);
    await passUntil(target, () => temporary(target, 'PersistentVolumeClaim'));
    await world.tenant.patch(request, { spec: { source: { name: later.metadata.name } } });
    const hasSucceeded = async () => noteOn(await world.cluster.get(target), 'clonePhase') === 'Succeeded';
    await passUntil(target, hasSucceeded, { namedIn: [] });
    await finish(target);
    await world.cloned(target, later, 'snapshot');
  });

  together('guards data', {
    async 'leaves a volume alone that names a third claim'() {
      const target = await world.clone(await world.addSource(), { strategy: 'csi-clone' });
      await reach(target, 'CSIClone');
      const claim = await boundTemporary(target);
      await world.cluster.patch(claim, { metadata: { annotations: { [cdi('storage.pod.phase')]: 'Succeeded' } } });
      const claimRef = { name: 'third', uid: null };
      const volume = await world.cluster.patch(volumeOf(claim), { spec: { claimRef } });
      assert.equal((await reach(target, 'Error')).reason, 'RebindRefused');
      assert.deepEqual((await world.cluster.get(volume)).spec, volume.spec);
    },

    async 'does not hand over a volume that a forged temporary claim only names'() {
      const victim = await world.addSource({ namespace: await world.addNamespace() });
      const { spec } = await world.cluster.get(victim);
      const source = await world.addSource();
      const target = await world.clone(source, { strategy: 'copy' });
      await world.addClaim({
        name: `tmp-pvc-${target.metadata.uid}`,
        labels: { [cdi('OwnedByUID')]: target.metadata.uid },
        annotations: { [cdi('storage.pod.phase')]: 'Succeeded' },
        volumeName: spec.volumeName,
      });
      assert.equal((await reach(target, 'Error')).reason, 'RebindRefused');
      assert.equal((await world.cluster.get(volumeOf({ spec }))).spec.claimRef.uid, victim.metadata.uid);
    },

    async 'deletes no claim that merely has the label'() {
      const source = await world.addSource();
      const target = await world.clone(source);
      const labels = { [cdi('OwnedByUID')]: target.metadata.uid };
      await world.cluster.patch(source, { metadata: { labels } });
      await finish(target);
      assert.equal((await world.cluster.get(source)).metadata.deletionTimestamp, undefined);
    },

    async 'sends nothing while a writer that arrived during the copy has the source'() {
      const source = await world.addSource();
      const target = await world.clone(source, { strategy: 'copy' });
      await reach(target, 'HostClone');
      // A pod on the temporary claim keeps the receiver from being released.
      const brake = await world.addPod(await boundTemporary(target));
      await passUntil(target, () => temporary(target, 'Job'));
      const writer = await world.addPod(source);
      await world.cluster.delete(brake);
      await passUntil(target, async () => (await temporary(target, 'Job')).status.ready === 1);
      assert.equal((await world.pass(target)).reason, 'CloneSourceInUse');
      assert.equal((await world.temporaries(target)).filter(({ kind }) => kind === 'Job').length, 1);
      const bytes = randomBytes(MIB);
      await world.node.write(source, bytes);
      await world.cluster.delete(writer);
      await finish(target);
      await world.cloned(target, { ...source, bytes }, 'copy');
    },

    async 'keeps the Job while its source is being deleted, and no longer'() {
      const source = await world.addSource();
      const reader = await world.addPod(source, { readOnly: true });
      await world.until(reader, ({ status }) => status.phase === 'Running');
      const target = await world.clone(source, { strategy: 'copy' });
      await reach(target, 'HostClone');
      await world.addPod(await boundTemporary(target));
      await passUntil(target, async () => Boolean(await temporary(target, 'Job')));
      await world.cluster.delete(source);
      await passUntil(target, ({ message }) => message.includes('is being deleted'));
      assert.ok(await temporary(target, 'Job'));
      await world.cluster.delete(reader);
      await passUntil(target, async () => !(await temporary(target, 'Job')));
    },

    async 'keeps what a copy made if asked to, until the target goes'() {
      const annotations = { [cdi('storage.pod.retainAfterCompletion')]: 'true' };
      const target = await world.clone(await world.addSource(), { strategy: 'copy', annotations });
      await finish(target);
      assert.deepEqual(
        (await world.temporaries(target)).map(({ kind }) => kind),
        ['Job', 'PersistentVolumeClaim'],
      );
      await world.reported(target, 'Warning', 'RetainedPVCPrime');
      await world.cluster.deleteAndWait(target);
      await finish(target);
      await world.tidied(target);
    },

    async "piles up no Secrets while the source's namespace refuses its half of a copy's key"() {
      const [golden, namespace] = [await world.addNamespace(), await world.addNamespace()];
      await world.grant(golden, namespace);
      const source = await world.addSource({ namespace: golden });
      const metadata = { namespace: golden, name: 'quota' };
      const quota = await world.cluster.create({
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata,
        spec: { hard: { secrets: '0' } },
      });
      await world.until(quota, ({ status }) => status?.used !== undefined);
      const target = await world.clone(source, { namespace, strategy: 'copy' });
      for (let tries = 0; tries < 3; tries++) await passUntil(target, ({ reason }) => reason === 'ErrExceededQuota');
      const secrets = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace } };
      await eventually(async () => assert.deepEqual(await world.cluster.list(secrets), []));
      await world.cluster.delete(quota);
      await finish(target);
      await world.cloned(target, source, 'copy');
    },

    async 'tells of a quota, and goes on when it is lifted'() {
      const source = await world.addSource({ namespace: await world.addNamespace() });
      const target = await world.clone(source, { strategy: 'csi-clone' });
      const metadata = { ...refOf(source), name: 'quota' };
      const quota = await world.cluster.create({
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata,
        spec: { hard: { persistentvolumeclaims: '2' } },
      });
      await world.until(quota, ({ status }) => status?.used?.persistentvolumeclaims === '2');
      await passUntil(target, ({ outcome, reason }) => outcome === 'failed' && reason === 'ErrExceededQuota');
      await world.phase(target, 'Error', /exceeded quota/);
      await world.cluster.delete(quota);
      await finish(target);
      await world.cloned(target, source, 'csi-clone');
    },
  });

  together('across namespaces', {
    async 'refuses in the same words whatever exists, and goes on after the grant that it prints'() {
      const golden = await world.addNamespace();
      const source = await world.addSource({ namespace: golden });
      const options = { namespace: world.namespace, labels: { team: 'a' }, annotations: { team: 'a' } };
      const target = await world.clone(source, options);
      const blind = await world.addTarget({ metadata: { namespace: golden, name: 'missing' } }, options);
      const [first, second] = [await reach(target, 'Error'), await reach(blind, 'Error')];
      assert.deepEqual([first.reason, first.message], ['CloneNotAuthorized', second.message]);
      assert.ok(first.requeueAfterSeconds < 60);
      assert.deepEqual(
        first.reads.filter(({ namespace }) => namespace === golden).map(({ kind }) => kind),
        ['VolumeCloneSource'],
      );

      for (const command of first.message.split(/kubectl /).slice(1))
        await world.cluster.kubectl(command.replace('&&', '').trim().split(' '));
      const claim = await found(async () => (await world.pass(target)) && temporary(target, 'PersistentVolumeClaim'));
      assert.deepEqual(
        [claim.metadata.namespace, claim.metadata.labels.team, claim.metadata.annotations.team],
        [golden, undefined, undefined],
      );
      await finish(target);
      await world.cloned(target, source, 'snapshot');
    },

    async 'honours a grant to a group for one name, and stops when it is taken back'() {
      const golden = await world.addNamespace();
      const [shared, secret] = [
        await world.addSource({ namespace: golden }),
        await world.addSource({ namespace: golden }),
      ];
      const subject = { kind: 'Group', name: `system:serviceaccounts:${world.namespace}` };
      const grant = await world.grant(golden, world.namespace, { resourceNames: [shared.metadata.name], subject });
      const options = { namespace: world.namespace, strategy: 'copy' };
      assert.equal((await reach(await world.clone(secret, options), 'Error')).reason, 'CloneNotAuthorized');
      const [done, stopped] = [await world.clone(shared, options), await world.clone(shared, options)];
      await finish(done);
      await world.cloned(done, shared, 'copy');
      await reach(stopped, 'HostClone');
      await world.cluster.delete(grant);
      await eventually(async () => !(await world.isAllowed(golden, world.namespace, shared.metadata.name)));
      await reach(stopped, 'Error');
      await eventually(async () => (await world.temporaries(stopped)).length === 0);
    },
  });

  it("prefers the CDI object's strategy to the profile's, and preallocates as that says", async () => {
    const spec = { cloneStrategyOverride: 'copy', config: { preallocation: true } };
    const installation = await world.cluster.create({ apiVersion: CDI, kind: 'CDI', metadata: { name: 'cdi' }, spec });
    afterTest(() => world.cluster.delete(installation));
    const source = await world.addSource();
    const storageClassName = await world.addProfiledClass({ cloneStrategy: 'csi-clone' });
    const target = await world.clone(source, { storageClassName, storage: '8Mi' });
    await finish(target);
    const claim = await world.cloned(target, source, 'copy');
    assert.deepEqual(
      [noteOn(claim, 'storage.preallocation'), noteOn(claim, 'cloneFallbackReason')],
      ['true', undefined],
    );
    assert.ok(512 * statSync(await world.node.pathOf(claim)).blocks >= 7 * MIB);
  });

  it('ends the same when the answer to every write is lost', async () => {
    // A copy's key is never read back, so it takes one reconcile that hears of its Secrets.
    let keys = 0;
    const isLost = ({ method, path }) => method !== 'GET' && (!path.endsWith('/secrets') || keys++ === 0);
    const runtime = await throughProxy((request) => void (request.loseResponse = () => isLost(request)));
    const source = await world.addSource();
    const run = async (strategy) => {
      const target = await world.clone(source, { strategy, storage: '8Mi' });
      await passUntil(target, ({ outcome }) => outcome === 'unchanged', runtime);
      assert.equal((await world.cloned(target, source, strategy)).disk.length, 7 * MIB);
    };
    await Promise.all(['snapshot', 'csi-clone', 'copy'].map(run));
  });

  it('lets no stalled pass write to a finished clone, and removes what it made', async () => {
    const source = await world.addSource();
    const target = await world.clone(source, { strategy: 'copy' });
    await reach(target, 'HostClone');
    await boundTemporary(target);
    let resume;
    const runtime = await throughProxy(
      ({ method, path }) => method === 'POST' && path.endsWith('/jobs') && new Promise((resolve) => (resume = resolve)),
    );
    const stalled = world.pass(target, runtime);
    await found(() => resume);
    await finish(target);
    await world.cloned(target, source, 'copy');
    await world.node.write(target, "the VM's own data");
    resume();
    const { writes } = await stalled;
    assert.deepEqual(
      writes
        .filter(({ kind }) => kind === 'Job')
        .map(({ verb }) => verb)
        .filter((verb) => verb !== 'delete'),
      ['create'],
    );
    await finish(target);
    await world.tidied(target);
    assert.equal(String(await world.node.read(target)), "the VM's own data");
  });
});

describe('on-snapshot-ready without the snapshot CRDs', () => {
  const world = useWorld({ bare: true });

  it('copies, and takes snapshots once they arrive', async () => {
    const source = await world.addSource();
    const waiting = await world.clone({
      kind: 'VolumeSnapshot',
      metadata: { namespace: world.namespace, name: 'later' },
    });
    const first = await world.clone(source);
    assert.match(
      noteOn(await world.cloned(first, source, 'copy'), 'cloneFallbackReason'),
      /No compatible volumesnapshotclass/,
    );
    await world.reported(first, 'Warning', 'NoVolumeSnapshotClass');
    await world.phase(waiting, 'Pending', /doesn't exist/);
    await world.node.enableSnapshots();
    const [second, snapshot] = await Promise.all([world.clone(source), world.addSnapshot(source, { name: 'later' })]);
    await world.cloned(second, source, 'snapshot');
    await world.cloned(waiting, snapshot, 'snapshot');
  });
});
