// What the storage functions ask of the API server, counted at a proxy in front of it.
import assert from 'node:assert/strict';
import crons from '../../../functions/on-pvc-deleted/index.ts';
import populator from '../../../functions/on-snapshot-ready/index.ts';
import storage from '../../../functions/on-storage-available/index.ts';
import { useWorld } from '../on-snapshot-ready/fixtures.js';
import { CDI, cdiDeployment, conditionOf } from '../../support/cdi.js';
import { runLoop, runtimeFor } from '../../support/loop.js';
import { startProxy } from '../../support/proxy.js';
import { eventually } from '../../support/wait.js';
import { BLANK, size, useKit } from './kit.js';

const textOf = ({ method, path, url }) => `${method} ${path} ${decodeURIComponent(url.search)}`;

describe('the load on the API server', () => {
  const world = useWorld({ loop: false });
  const kit = useKit(world);

  async function start() {
    const proxy = await startProxy(world.cluster);
    const loop = await runLoop([storage, populator, crons], runtimeFor(proxy, world.settings));
    await loop.idle();
    /** Resolves with the requests and the reconciles that `work` causes. */
    const during = async (work) => {
      const [requests, passes] = [proxy.requests.length, loop.passes.length];
      await work();
      await loop.idle();
      const made = proxy.requests.slice(requests).filter(({ isWatch }) => !isWatch);
      return { requests: made.map(textOf), woken: loop.passes.slice(passes) };
    };
    return { proxy, loop, during };
  }

  const blank = async (here) => {
    const volume = await here.dataVolume(BLANK);
    await here.finished(volume);
    await world.tidied(await here.claimOf(volume));
    return volume;
  };
  /** The fewest of a few, since a write that loses a race with Kubernetes is made again. */
  const fewest = async (during, work) => {
    const runs = [await during(work), await during(work), await during(work)];
    return runs.map(({ requests }) => requests).sort((a, b) => a.length - b.length)[0];
  };
  const isList = (request) => /^GET \S+ \?.*limit=/.test(request);

  it('is at most 26 requests for an import, and the only list is of the pods of its own Job', async () => {
    const [here, { during }] = [await kit.place(), await start()];
    const requests = await fewest(during, () => blank(here));
    assert.ok(requests.length <= 26, requests.join('\n'));
    assert.deepEqual(
      requests.filter((each) => isList(each) && !/pods .*job-name=import-/.test(each)),
      [],
    );
  });

  it('is at most 45 requests for a clone, and the only list is a short page of pods', async () => {
    const [here, { during }] = [await kit.place(), await start()];
    const source = await here.source();
    const requests = await fewest(during, async () => world.cloned(await here.clone(source), source, 'snapshot'));
    assert.ok(requests.length <= 45, requests.join('\n'));
    assert.deepEqual(requests.filter(isList), [`GET /api/v1/namespaces/${here.namespace}/pods ?limit=10`]);
  });

  it('is one request for a settled DataVolume at a restart, and none after a relist', async () => {
    const [here, first] = [await kit.place(), await start()];
    const volumes = await Promise.all([blank(here), blank(here)]);
    await first.loop.stop();
    const { proxy, loop, during } = await start();
    const about = ({ metadata }) => proxy.requests.filter(({ path }) => path.includes(metadata.name)).length;
    assert.deepEqual(volumes.map(about), [1, 1]);

    const open = () => proxy.requests.filter(({ isWatch, isClosed, status }) => isWatch && !isClosed && status === 200);
    const { woken } = await during(async () => {
      const cut = open();
      for (const { response } of cut) response.destroy();
      await eventually(() => open().filter((each) => !cut.includes(each)).length === cut.length);
    });
    assert.deepEqual(
      woken.map(({ subject }) => subject).filter((subject) => subject.includes(here.namespace)),
      [],
    );
    await loop.stop();
  });

  it("is nothing when a tenant names a Deployment like CDI's", async () => {
    const [here, { during, loop }] = [await kit.place(), await start()];
    await blank(here);
    await loop.idle();
    const { woken } = await during(async () => {
      const made = await world.tenant.create(cdiDeployment(here.namespace, { replicas: 0 }));
      await world.cluster.deleteAndWait(made);
      await blank(await kit.place());
    });
    assert.deepEqual(
      woken.filter(({ data }) => data.causes.some(({ kind }) => kind === 'Deployment')),
      [],
    );
  });

  it('dwindles for a clone that lacks a grant', async () => {
    const [here, there, { loop }] = [await kit.place(), await kit.place(), await start()];
    const { metadata } = await here.clone(await there.source());
    const { reply } = await loop.pass(
      ({ subject, reply }) => subject.endsWith(metadata.name) && reply?.reason === 'CloneNotAuthorized',
    );
    assert.deepEqual([reply.requeueAfterSeconds, reply.maxRequeueSeconds], [30, 300]);
  });

  it('is no list for a cron, and no reconcile for a tick that finds none due', async () => {
    const [here, { loop, proxy }] = [await kit.place(), await start()];
    const source = await here.source();
    const { namespace, name } = source.metadata;
    const cron = await world.tenant.create({
      apiVersion: CDI,
      kind: 'DataImportCron',
      metadata: { namespace, name: 'yearly' },
      spec: {
        schedule: '@yearly',
        managedDataSource: 'yearly',
        template: {
          spec: {
            source: { pvc: { namespace, name } },
            storage: { storageClassName: here.className, accessModes: ['ReadWriteOnce'], ...size('4Mi') },
          },
        },
      },
    });
    await world.until(cron, (live) => conditionOf(live, 'UpToDate')?.status === 'True');
    await world.tidied(
      await here.claimOf({
        metadata: { namespace, name: (await here.list({ apiVersion: CDI, kind: 'DataVolume' }))[0].metadata.name },
      }),
    );
    const ofCrons = proxy.requests.map(textOf).filter((each) => isList(each) && each.includes('=yearly'));
    assert.deepEqual(ofCrons, []);
    const headers = {
      'ce-specversion': '1.0',
      'ce-id': '1',
      'ce-source': '/ping',
      'ce-type': 'dev.knative.sources.ping',
    };
    await eventually(async () => {
      const { counts } = await (await fetch(`${loop.url}/on-pvc-deleted`, { method: 'POST', headers })).json();
      assert.deepEqual(Object.values(counts), [0, 0, 0, 0, 0]);
    });
  });
});
