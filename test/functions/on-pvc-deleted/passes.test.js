// Single passes, with the test playing the other controllers, so that each passing state can be looked at.
import assert from 'node:assert/strict';
import { cdiDeployment } from '../../support/cdi.js';
import { useWorldByHand } from './by-hand.js';
import {
  cdi,
  CRON_LABEL,
  DESIRED,
  MADE_BY_CRON,
  nameFor,
  profileOf,
  RARELY,
  snapshotOf,
  someDigest,
  sourceOf,
  together,
  volumeOf,
} from './fixtures.js';

describe('passes over a cron', () => {
  const { world, get, cronState, readiness, pointer, play, served } = useWorldByHand();

  together('importing', {
    async 'has no digest at first'() {
      const cron = await world.addCron({ schedule: '' });
      const { outcome, requeueAfterSeconds } = await world.settle(cron);
      assert.deepEqual([outcome, requeueAfterSeconds], ['unchanged', undefined]);
      assert.deepEqual(await cronState(cron), ['False/NoImport', 'False/NoDigest']);
      assert.deepEqual(await world.names(volumeOf(cron)), []);
      assert.deepEqual((await get(sourceOf(cron))).spec.source, {});
    },

    async 'makes a pinned DataVolume for an annotated digest, and follows its phases'() {
      const digest = `sha256:68b44fc891f3${'0'.repeat(52)}`;
      for (const schedule of ['', RARELY]) {
        const cron = await world.addCron({ digest, schedule, managedDataSource: 'test-datasource' });
        const volume = volumeOf(cron, 'test-datasource-68b44fc891f3');
        await world.pass(cron);
        const { metadata, spec } = await get(volume);
        assert.equal(spec.source.registry.url, `docker://${world.registry.host}/nothing:1@${digest}`);
        assert.deepEqual([metadata.ownerReferences, metadata.labels[CRON_LABEL]], [undefined, 'cron']);
        assert.equal(metadata.annotations[cdi('storage.bind.immediate.requested')], 'true');
        assert.match(metadata.annotations[cdi('storage.import.lastUseTime')], /\.\d{9}Z$/);
        assert.deepEqual((await get(cron)).status.currentImports, [{ DataVolumeName: metadata.name, Digest: digest }]);
        assert.deepEqual(await cronState(cron), ['False/NoImport', 'False/Outdated']);
        assert.equal(await readiness(cron), 'False/NoSource');

        await world.addClaim(metadata.namespace, metadata.name);
        for (const [phase, ...wanted] of [
          ['ImportScheduled', 'False/ImportScheduled', 'False/ImportProgressing'],
          ['ImportInProgress', 'True/ImportProgressing', 'False/ImportProgressing'],
          ['Succeeded', 'False/NoImport', 'True/UpToDate'],
        ]) {
          assert.equal(await pointer(cron), undefined);
          await play(volume, phase);
          await world.settle(cron);
          assert.deepEqual(await cronState(cron), wanted);
        }
        assert.deepEqual([await readiness(cron), await pointer(cron)], ['True/Ready', metadata.name]);
      }
    },

    async 'refuses a digest of another kind, or too short'() {
      for (const digest of ['sha234:012345678901', 'sha256:01234567890', 'sha256:012345678901/../x']) {
        const cron = await world.addCron({ digest });
        const { outcome, reason, message } = await world.settle(cron);
        assert.deepEqual([outcome, reason], ['blocked', 'InvalidDigest']);
        assert.ok(message.includes(DESIRED));
        assert.deepEqual(await world.names(volumeOf(cron)), []);
      }
    },

    async 'is blocked by a bad schedule or name, with the field named'() {
      const stream = (imageStream) => ({ source: { registry: { imageStream, pullMethod: 'node' } } });
      for (const [spec, field] of [
        [{ schedule: '0 0 * * 7' }, /^spec.schedule: the weekday "7"/],
        [{ managedDataSource: 'Not_A_Name' }, /^spec.managedDataSource/],
        [{ url: 'docker://registry.test/UPPER' }, /^spec.template.spec.source.registry.url/],
        [stream('is:'), /registry.imageStream must be/],
        [stream('is:a:b'), /registry.imageStream must be/],
      ]) {
        const cron = await world.addCron(spec);
        assert.equal((await world.settle(cron)).outcome, 'blocked');
        await world.says(cron, 'UpToDate', 'False/InvalidSpec', field);
        assert.deepEqual(
          (await world.cluster.events(cron)).map(({ type }) => type),
          ['Warning'],
        );
        assert.deepEqual(await world.names(sourceOf(cron)), []);
      }
    },

    async 'makes a deleted DataVolume again in one pass'() {
      const digest = someDigest();
      const cron = await world.addCron({ digest });
      const volume = volumeOf(cron, nameFor(digest));
      await world.settle(cron);
      await world.cluster.delete(volume);
      await world.pass(cron);
      assert.ok(await get(volume));
    },

    async 'imports one digest at a time, and keeps the DataSource on the old image meanwhile'() {
      const { cron, names, namespace } = await served(1);
      const [second, third] = [someDigest(), someDigest()];
      for (const digest of [second, third]) {
        await world.desire(cron, digest);
        await world.settle(cron);
      }
      assert.deepEqual(await world.names(volumeOf(cron)), [nameFor(second)]);
      assert.deepEqual([(await cronState(cron))[1], await pointer(cron)], ['False/Outdated', names[0]]);

      await world.addClaim(namespace, nameFor(second));
      await play(volumeOf(cron, nameFor(second)), 'Succeeded');
      await world.settle(cron);
      assert.equal(await pointer(cron), nameFor(second));
      assert.ok(await get(volumeOf(cron, nameFor(third))));
    },

    async 'never counts a Terminating PVC, and starts once it is gone'() {
      const { cron, claims } = await served(1);
      const release = await world.hold(claims[0]);
      await world.cluster.delete(claims[0]);
      const { outcome, requeueAfterSeconds } = await world.settle(cron);
      assert.deepEqual([outcome, requeueAfterSeconds], ['waiting', undefined]);
      assert.deepEqual(await cronState(cron), ['False/Terminating', 'False/ImportProgressing']);
      assert.equal(await readiness(cron), 'False/NotFound');
      await release();
      await world.gone(claims[0]);
      await world.pass(cron);
      assert.ok(await get(volumeOf(cron, claims[0].metadata.name)));
    },

    async 'does not take a half-filled PVC for an import, and deletes it only if it is its own'() {
      const [digest, namespace] = [someDigest(), await world.addNamespace()];
      const annotations = { [cdi('storage.pod.phase')]: 'Running' };
      const claim = await world.addClaim(namespace, nameFor(digest), { metadata: { annotations } });
      const cron = await world.addCron({ digest, metadata: { namespace } });
      assert.equal((await world.settle(cron)).reason, 'NameTaken');
      assert.deepEqual([await pointer(cron), await world.names(claim)], [undefined, [nameFor(digest)]]);
      await world.cluster.patch(claim, { metadata: MADE_BY_CRON });
      await world.pass(cron);
      await world.gone(claim);
    },

    async 'replaces a DataVolume that only waits for a restore'() {
      const digest = someDigest();
      const cron = await world.addCron({ digest });
      await world.settle(cron);
      await world.annotate(volumeOf(cron, nameFor(digest)), { [cdi('storage.prePopulated')]: nameFor(digest) });
      await world.settle(cron);
      assert.equal(
        (await get(volumeOf(cron, nameFor(digest)))).metadata.annotations[cdi('storage.prePopulated')],
        undefined,
      );
    },

    async 'drops a snapshot that can no longer be cut, or that may be of a later PVC'() {
      const storageClassName = await world.addClass({ provisioner: 'example.com/idle' });
      await world.cluster.patch(
        profileOf(storageClassName),
        { status: { dataImportCronSourceFormat: 'snapshot' } },
        'status',
      );
      for (const isCutFromLater of [false, true]) {
        const digest = someDigest();
        const cron = await world.addCron({ digest, storage: { storageClassName } });
        const snapshot = snapshotOf(cron, nameFor(digest));
        const annotations = { 'kube-reflex.dev/snapshot-source': '{"version":1,"uid":"earlier"}' };
        await world.cluster.create({
          ...snapshot,
          metadata: { ...snapshot.metadata, annotations, labels: MADE_BY_CRON.labels },
          spec: { source: { persistentVolumeClaimName: nameFor(digest) } },
        });
        if (isCutFromLater) {
          const madeFor = { [cdi('storage.import.storageClass')]: storageClassName };
          await world.addImport(cron.metadata.namespace, nameFor(digest), { annotations: madeFor });
          await world.until(snapshot, ({ status }) => status?.readyToUse === true);
        }
        await world.pass(cron);
        assert.deepEqual([await get(snapshot), (await get(sourceOf(cron))).spec.source], [undefined, {}]);
      }
    },

    async 'moves the DataSource to a new snapshot only once that is ready'() {
      const storageClassName = await world.addClass();
      const setFormat = (dataImportCronSourceFormat) =>
        world.cluster.patch(profileOf(storageClassName), { status: { dataImportCronSourceFormat } }, 'status');
      await setFormat('pvc');
      const { cron, names, namespace } = await served(1, { storage: { storageClassName } });
      const name = nameFor(someDigest());
      const claim = await world.addImport(namespace, name, { storageClassName });
      const snapshot = await world.cluster.create({
        ...snapshotOf(cron),
        metadata: { namespace, name, annotations: { 'sandbox.kube-reflex.dev/hold': '' } },
        spec: { source: { persistentVolumeClaimName: name }, volumeSnapshotClassName: world.node.snapshotClass },
      });
      await setFormat('snapshot');
      await world.desire(cron, `sha256:${name.slice(3)}`);
      assert.equal((await world.settle(cron)).reason, 'SnapshotNotReady');
      assert.deepEqual([await pointer(cron), await readiness(cron)], [names[0], 'True/Ready']);

      await world.annotate(snapshot, { 'sandbox.kube-reflex.dev/hold': null });
      await world.until(snapshot, ({ status }) => status?.readyToUse === true);
      await world.settle(cron);
      assert.deepEqual((await get(sourceOf(cron))).spec.source, { snapshot: { namespace, name } });
      await world.gone(claim);
    },

    async 'waits for a StorageProfile, and takes the access mode that it asks for'() {
      const storageClassName = await world.node.addClass();
      const digest = someDigest();
      const cron = await world.addCron({ digest, storage: { storageClassName } });
      assert.equal((await world.settle(cron)).reason, 'StorageProfileNotFound');
      const annotations = { [cdi('useReadWriteOnceForDataImportCron')]: 'true' };
      await world.node.own({ ...profileOf(), metadata: { name: storageClassName, annotations }, spec: {} });
      await world.pass(cron);
      assert.deepEqual((await get(volumeOf(cron, nameFor(digest)))).spec.storage.accessModes, ['ReadWriteOnce']);
    },

    async 'names a DataVolume that is refused'() {
      const cron = await world.addCron({
        digest: someDigest(),
        template: { metadata: { labels: { 'no label': 'x' } } },
      });
      assert.equal((await world.pass(cron)).outcome, 'failed');
      await world.says(cron, 'Progressing', 'False/CreateFailed', /no label/);
      assert.equal((await get(cron)).status.currentImports, undefined);
    },

    async 'makes one request and one DataVolume when passes race, and none in a dry run'() {
      const image = await world.push();
      const cron = await world.addCron({ url: image.url });
      const requests = () => world.registry.requests.filter(({ url }) => url.includes(image.repository)).length;
      assert.notDeepEqual((await world.pass(cron, { dryRun: true })).writes, []);
      assert.deepEqual([requests(), await get(sourceOf(cron))], [0, undefined]);
      await Promise.all(Array.from({ length: 5 }, () => world.pass(cron)));
      await world.settle(cron);
      assert.deepEqual([requests(), await world.names(volumeOf(cron))], [1, [image.name]]);
    },
  });

  it('stands down beside CDI', async () => {
    const namespace = await world.addNamespace({ name: 'cdi' });
    const deployment = await world.cluster.create(cdiDeployment(namespace, { replicas: 1, paused: true }));
    const { reason, writes } = await world.pass(await world.addCron()).finally(() => world.cluster.delete(deployment));
    assert.deepEqual([reason, writes], ['CdiRunning', []]);
  });
});
