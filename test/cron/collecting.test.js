// What a cron deletes, and what it must not.
import assert from 'node:assert/strict';
import { CDI } from '../support/cdi.js';
import { useWorldByHand } from './by-hand.js';
import { claimOf, CRON_LABEL, nameFor, someDigest, sourceOf, together, volumeOf } from './world.js';

describe("a cron's deletions", () => {
  const { world, get, readiness, pointer, served } = useWorldByHand();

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
  });
});
