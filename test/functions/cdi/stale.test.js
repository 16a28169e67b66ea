// The storage functions behind an event source whose watches the tests hold back.
import assert from 'node:assert/strict';
import crons from '../../../functions/on-pvc-deleted/index.ts';
import populator from '../../../functions/on-snapshot-ready/index.ts';
import storage from '../../../functions/on-storage-available/index.ts';
import { useWorld } from '../on-snapshot-ready/fixtures.js';
import { CDI, conditionOf } from '../../support/cdi.js';
import { passOver, runLoop, runtimeFor } from '../../support/loop.js';
import { refuse, startProxy } from '../../support/proxy.js';
import { found } from '../../support/wait.js';
import { BLANK, by, cdi, noteOn, OVERWRITE, someDisk, useKit } from './kit.js';

describe('a stale read or hint', () => {
  const world = useWorld({ loop: false });
  const kit = useKit(world);

  async function start() {
    const proxy = await startProxy(world.cluster);
    const loop = await runLoop([storage, populator, crons], runtimeFor(proxy, world.settings));
    await loop.idle();
    return { proxy, loop };
  }

  /** Until the test ends. */
  const holdBack = (proxy, resource) =>
    proxy.requests
      .filter(({ isWatch, path }) => isWatch && path.endsWith(`/${resource}`))
      .forEach(({ freeze }) => freeze());

  it("never has a PVC's successor called Succeeded", async () => {
    const [here, { proxy, loop }] = [await kit.place({ isPlain: true }), await start()];
    const image = kit.serve();
    const volume = await here.dataVolume(image.source);
    await world.tidied(await here.finished(volume, image.bytes));
    await loop.idle();
    holdBack(proxy, 'persistentvolumeclaims');
    image.state = 'down';
    await world.cluster.deleteAndWait(await here.claimOf(volume));
    const before = loop.passes.length;
    const body = JSON.stringify({ kind: 'DataVolume', ...volume.metadata });
    await fetch(`${loop.url}/on-storage-available`, { method: 'POST', body });
    const { reply } = await found(() =>
      loop.passes.slice(before).find(({ subject }) => subject.endsWith(volume.metadata.name)),
    );
    assert.equal(reply.reason, 'Conflict');
    assert.notEqual((await world.cluster.get(volume)).status.phase, 'Succeeded');
  });

  it('never has the earlier image of a DataSource cloned', async () => {
    const [here, { proxy, loop }] = [await kit.place(), await start()];
    const [earlier, later] = [await here.source(), await here.source()];
    const pointAt = ({ metadata: { namespace, name } }) =>
      world.cluster.apply({
        apiVersion: CDI,
        kind: 'DataSource',
        metadata: { namespace, name: 'golden' },
        spec: { source: { pvc: { namespace, name } } },
      });
    await world.until(await pointAt(earlier), (live) => conditionOf(live, 'Ready')?.status === 'True');
    await loop.idle();
    holdBack(proxy, 'datasources');
    await pointAt(later);
    const volume = await here.dataVolume(undefined, { spec: { sourceRef: { kind: 'DataSource', name: 'golden' } } });
    await world.cloned(volume, later, 'snapshot');
  });

  for (const strategy of ['snapshot', 'csi-clone', 'copy']) {
    it(`never has a disk read by ${strategy} that a VM has just opened`, async () => {
      const [here, { proxy }] = [await kit.place(), await start()];
      const source = await here.source();
      let vm;
      const open = async () => {
        holdBack(proxy, 'pods');
        vm = await here.consumer(source);
      };
      const writes = (resource) =>
        proxy.requests.filter(({ method, path }) => method === 'POST' && path.endsWith(`/${resource}`)).length;
      // A copy follows its receiver's pod, so the watch falls behind only once the sender is being made.
      if (strategy === 'copy') proxy.intercept = () => (writes('jobs') === 2 && !vm ? (vm = open()) : false);
      else await open();
      const volume = await here.clone(source, by(strategy));
      await world.says(volume, 'CloneSourceInUse');
      assert.deepEqual(
        proxy.requests
          .filter(({ method, path }) => method === 'PATCH' && path.includes('/jobs/send-'))
          .map(({ path }) => path),
        [],
      );

      const bytes = someDisk();
      await world.node.write(source, bytes);
      await world.cluster.delete(vm);
      for (const { isWatch, path, thaw } of proxy.requests) if (isWatch && path.endsWith('/pods')) thaw();
      await world.cloned(volume, { ...source, bytes }, strategy);
    });
  }

  it("never has a user's earlier VolumeCloneSource followed", async () => {
    const [here, { proxy }] = [await kit.place(), await start()];
    const [earlier, later] = [await here.source(), await here.source()];
    const vm = await here.consumer(earlier);
    const request = await world.addCloneSource(earlier);
    const target = await world.addTarget(request, { storageClassName: here.className });
    await world.phase(target, 'Snapshot', /to stop using/);
    holdBack(proxy, 'volumeclonesources');
    await world.tenant.patch(request, { spec: { source: { name: later.metadata.name } } });
    await world.cluster.delete(vm);
    await world.cloned(target, later, 'snapshot');
  });

  it('never has a disk overwritten once the consent is withdrawn', async () => {
    const [here, { proxy, loop }] = [await kit.place({ isPlain: true }), await start()];
    const disk = await here.staticVolume(someDisk());
    const volume = await here.dataVolume(BLANK, { volumeName: disk.metadata.name });
    await world.says(volume, 'VolumeNotEmpty');
    await loop.idle();
    let withdrawn;
    const withdraw = async () => {
      holdBack(proxy, 'datavolumes');
      await here.annotate(volume, { [Object.keys(OVERWRITE)[0]]: null });
    };
    // The delete of the old Job has confirmed the consent, and the next reconcile has none to delete.
    proxy.intercept = (request) =>
      request.method === 'POST' && request.path.endsWith('/jobs') && !withdrawn
        ? (withdrawn = withdraw()).then(() => refuse(request, 409, { reason: 'Conflict' }))
        : false;
    await here.annotate(volume, OVERWRITE);
    await found(() => withdrawn !== undefined);
    await here.claimOf(volume, ({ metadata }) => !Object.keys(OVERWRITE).some((key) => key in metadata.annotations));
    await world.says(volume, 'VolumeNotEmpty');
    disk.assertKept();
  });

  it('never has the Job for an earlier URL count', async () => {
    const [here, earlier, later] = [await kit.place({ isPlain: true }), kit.serve(), kit.serve()];
    const from = ({ url }) => ({ [cdi('storage.import.endpoint')]: url });
    const claim = await here.claim({ annotations: from(earlier) });
    const pass = () => passOver(storage, runtimeFor(world.cluster, world.settings), claim, { namedIn: [] });
    const job = await found(async () => (await pass(), (await here.jobs()).find(({ spec }) => !spec.suspend)));
    await world.until(job, (live) => conditionOf(live, 'Complete'));
    await here.annotate(claim, from(later));
    await found(
      async () => (await pass(), noteOn(await world.cluster.get(claim), 'storage.pod.phase') === 'Succeeded'),
    );
    await here.finished(claim, later.bytes);
  });
});
