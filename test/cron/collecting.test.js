// What a cron deletes, and what it must not.
import assert from 'node:assert/strict';
import { CDI } from '../support/cdi.js';
import { useWorldByHand } from './by-hand.js';
import {
  cdi,
  claimOf,
  CRON_LABEL,
  nameFor,
  profileOf,
  size,
  snapshotOf,
  someDigest,
  sourceOf,
  together,
  volumeOf,
} from './world.js';

describe("a cron's deletions", () => {
  const { world, get, readiness, pointer, play, served } = useWorldByHand();

  together('collecting', {
    async 'takes up PVCs that exist, and collects the one longest out of use'() {
      const [a, b, c] = [someDigest(), someDigest(), someDigest()];
      const namespace = await world.addNamespace();
      await Promise.all([a, b, c].map((digest) => world.addClaim(namespace, nameFor(digest))));
      const cron = await world.addCron({ digest: a, importsToKeep: 2, metadata: { namespace } });
      for (const digest of [a, b, a, c]) {
        await world.desire(cron, digest);
        await world.settle(cron);
        assert.deepEqual([await pointer(cron), await world.names(volumeOf(cron))], [nameFor(digest), []]);
      }
      assert.deepEqual(await world.names(claimOf(cron)), [nameFor(a), nameFor(c)].sort());
    },

    async 'keeps three by default, all under Never, and the current one under importsToKeep 0'() {
      const kept = async (spec, count) => {
        const { cron, names } = await served(4, spec);
        assert.deepEqual(await world.names(claimOf(cron)), names.slice(-count).sort());
        assert.deepEqual(await world.names(volumeOf(cron)), []);
      };
      await Promise.all([
        kept({}, 3),
        kept({ garbageCollect: 'Never', importsToKeep: 1 }, 4),
        kept({ importsToKeep: 0 }, 1),
      ]);
    },

    async 'spares an old import for as long as anything reads it'() {
      const readers = (name) => [
        {
          ...claimOf({ metadata: {} }),
          metadata: {
            labels: { 'kube-reflex.dev/clone-target': 'x' },
            annotations: { 'kube-reflex.dev/clone-source': `PersistentVolumeClaim/${name}` },
          },
          spec: {
            storageClassName: 'none',
            accessModes: ['ReadWriteOnce'],
            resources: { requests: { storage: '8Mi' } },
          },
        },
        { apiVersion: CDI, kind: 'VolumeCloneSource', spec: { source: { kind: 'PersistentVolumeClaim', name } } },
        {
          ...claimOf({ metadata: {} }),
          spec: {
            storageClassName: 'none',
            accessModes: ['ReadWriteOnce'],
            resources: { requests: { storage: '8Mi' } },
            dataSource: { kind: 'PersistentVolumeClaim', name },
          },
        },
      ];
      for (const at of [0, 1, 2]) {
        const { cron, names, namespace, claims } = await served(1, { importsToKeep: 1 });
        const reader = await world.cluster.create({
          ...readers(names[0])[at],
          metadata: { ...readers(names[0])[at].metadata, namespace, name: 'reader' },
        });
        const next = someDigest();
        await world.addClaim(namespace, nameFor(next));
        await world.desire(cron, next);
        await world.settle(cron);
        assert.deepEqual(
          [await pointer(cron), (await get(claims[0])).metadata.deletionTimestamp],
          [nameFor(next), undefined],
        );
        await world.cluster.deleteAndWait(reader);
        await world.pass(cron);
        await world.gone(claims[0]);
      }
    },

    async 'spares an old import that a pod mounts, or that is being snapshotted'() {
      const securityContext = {
        runAsNonRoot: true,
        allowPrivilegeEscalation: false,
        capabilities: { drop: ['ALL'] },
        seccompProfile: { type: 'RuntimeDefault' },
      };
      const pod = (claimName) => ({
        apiVersion: 'v1',
        kind: 'Pod',
        spec: {
          containers: [{ name: 'vm', image: 'example.com/vm', securityContext }],
          volumes: [{ name: 'disk', persistentVolumeClaim: { claimName } }],
        },
      });
      const snapshot = (persistentVolumeClaimName) => ({
        ...snapshotOf({ metadata: {} }),
        spec: { source: { persistentVolumeClaimName }, volumeSnapshotClassName: world.node.snapshotClass },
      });
      for (const readerOf of [pod, snapshot]) {
        const { cron, names, namespace, claims } = await served(1, { importsToKeep: 1 });
        const metadata = { namespace, name: 'reader', annotations: { 'sandbox.kube-reflex.dev/hold': '' } };
        const reader = await world.cluster.create({ ...readerOf(names[0]), metadata });
        const next = someDigest();
        await world.addClaim(namespace, nameFor(next));
        await world.desire(cron, next);
        await world.settle(cron);
        assert.deepEqual(
          [await pointer(cron), (await get(claims[0])).metadata.deletionTimestamp],
          [nameFor(next), undefined],
        );
        await world.cluster.deleteAndWait(reader);
        await world.pass(cron);
        await world.gone(claims[0]);
      }
    },

    async "leaves a user's DataSource alone, and what it points at"() {
      const { cron, names, namespace } = await served(1, { importsToKeep: 1 });
      await world.cluster.patch(sourceOf(cron), { metadata: { labels: { [CRON_LABEL]: null } } });
      const next = someDigest();
      await world.addClaim(namespace, nameFor(next));
      await world.desire(cron, next);
      assert.equal(await readiness(cron), 'True/Ready');
      assert.equal((await world.settle(cron)).reason, 'DataSourceNotManaged');
      assert.equal((await get(cron)).status.lastImportedPVC.name, nameFor(next));
      assert.deepEqual([await pointer(cron), (await world.names(claimOf(cron))).length], [names[0], 2]);
    },

    async 'keeps what a new cron of the same name has taken up under retentionPolicy All'() {
      const { cron, digests, namespace } = await served(2, { retentionPolicy: 'None' });
      await world.cluster.delete(cron);
      await world.settle(await world.addCron({ digest: digests[1], metadata: { namespace } }));
      await world.cluster.delete(cron);
      await world.settle(cron);
      assert.deepEqual([(await world.names(claimOf(cron))).length, await world.names(sourceOf(cron))], [2, ['os']]);
    },

    async 'goes when it is deleted, though it has the finalizer of an early CDI'() {
      const { cron, claims } = await served(1, { retentionPolicy: 'None' });
      await world.cluster.patch(cron, {
        metadata: { finalizers: [cdi('dataImportCronFinalizer'), 'example.com/hold'] },
      });
      await world.tenant.delete(cron);
      await world.settle(cron);
      assert.deepEqual((await get(cron)).metadata.finalizers, ['example.com/hold']);
      await world.gone(sourceOf(cron), claims[0]);
      await world.cluster.patch(cron, { metadata: { finalizers: null } });
    },
  });

  together('replacing', {
    async 'keeps the copy of a PVC that is gone through a change of class and format'() {
      const [storageClassName, namespace] = [await world.addClass(), await world.addNamespace()];
      const setFormat = (dataImportCronSourceFormat) =>
        world.cluster.patch(profileOf(storageClassName), { status: { dataImportCronSourceFormat } }, 'status');
      await setFormat('pvc');
      const base = await world.addClaim(namespace, 'base');
      const digest = `uid:${base.metadata.uid}`;
      const copy = await world.addClaim(namespace, nameFor(digest));
      const source = { pvc: { namespace, name: 'base' } };
      const cron = await world.addCron({ digest, source, storage: { storageClassName }, metadata: { namespace } });
      await world.settle(cron);
      await world.cluster.deleteAndWait(base);

      await world.annotate(cron, { [cdi('storage.import.storageClass')]: world.node.storageClass });
      await world.settle(cron);
      await setFormat('snapshot');
      assert.equal((await world.settle(cron)).outcome, 'unchanged');
      assert.deepEqual([await world.names(copy), await readiness(cron)], [[nameFor(digest)], 'True/Ready']);
    },

    async 'waits for a snapshot that a backup is restoring'() {
      const storageClassName = await world.addClass();
      await world.cluster.patch(
        profileOf(storageClassName),
        { status: { dataImportCronSourceFormat: 'snapshot' } },
        'status',
      );
      const [digest, namespace] = [someDigest(), await world.addNamespace()];
      const name = nameFor(digest);
      // It is another driver's, so it stays as a restore leaves it: with no status.
      await world.node.own({
        ...snapshotOf({ metadata: {} }),
        kind: 'VolumeSnapshotContent',
        metadata: { name },
        spec: {
          driver: 'example.com/idle',
          deletionPolicy: 'Retain',
          source: { snapshotHandle: name },
          volumeSnapshotRef: { namespace, name },
        },
      });
      const snapshot = await world.cluster.create({
        ...snapshotOf({ metadata: {} }),
        metadata: { namespace, name, labels: { [CRON_LABEL]: 'cron' } },
        spec: { source: { volumeSnapshotContentName: name }, volumeSnapshotClassName: world.node.snapshotClass },
      });
      const cron = await world.addCron({ digest, storage: { storageClassName }, metadata: { namespace } });
      assert.equal((await world.settle(cron)).reason, 'SnapshotNotReady');
      assert.deepEqual([await world.names(snapshot), await world.names(volumeOf(cron))], [[name], []]);
    },

    async 'imports again for a cron that was made anew with another template, unless the import has finished'() {
      const [digest, namespace] = [someDigest(), await world.addNamespace()];
      const volume = volumeOf({ metadata: { namespace } }, nameFor(digest));
      const sizeUnder = async (storage) => {
        const cron = await world.addCron({ digest, storage: size(storage), metadata: { namespace } });
        await world.settle(cron);
        await world.tenant.delete(cron);
        return (await get(volume)).spec.storage.resources.requests.storage;
      };
      assert.equal(await sizeUnder('1Mi'), '1Mi');
      await play(volume, 'Failed');
      assert.equal(await sizeUnder('8Mi'), '8Mi');
      await world.addClaim(namespace, nameFor(digest), {
        metadata: { annotations: { [cdi('storage.pod.phase')]: 'Succeeded' } },
      });
      assert.equal(await sizeUnder('16Mi'), '8Mi');
    },

    async 'brings the last import back while a newer one cannot begin'() {
      const { cron, claims, names, namespace } = await served(1);
      const next = someDigest();
      await world.addClaim(namespace, nameFor(next), {
        metadata: { annotations: { [cdi('storage.pod.phase')]: 'Running' } },
      });
      await world.desire(cron, next);
      await world.cluster.deleteAndWait(claims[0]);
      assert.equal((await world.settle(cron)).reason, 'NameTaken');
      assert.deepEqual(await world.names(volumeOf(cron)), names);
    },
  });
});
