// A function with `cachedReads` behind an event source, whose watches the tests hold back.
import assert from 'node:assert/strict';
import { done, view, waiting } from '../../../adapters/reconciler/index.ts';
import { sharedCluster } from '../../support/cluster.js';
import { runLoop, runtimeFor } from '../../support/loop.js';
import { startProxy } from '../../support/proxy.js';
import { startServer } from '../../support/servers.js';
import { makeToy, Part, toyFunction } from '../../support/toy.js';
import { eventually, found } from '../../support/wait.js';

const Secret = view({
  apiVersion: 'v1',
  kind: 'Secret',
  scope: 'system-namespace',
  fields: { data: { key: 'string' } },
});

describe('cached reads', () => {
  let cluster;
  before(async () => (cluster = await sharedCluster()));

  /** The Toy `a` is reconciled by whatever `act` was last given. */
  async function start({ cachedReads = true, ...more } = {}) {
    const [namespace, proxy] = [await cluster.namespace(), await startProxy(cluster)];
    const toy = await makeToy(cluster, namespace, 'a', { size: 0 });
    let [size, current] = [0, () => done()];
    const fn = toyFunction((target, reader) => current(reader, target), { cachedReads, reads: [Secret], ...more });
    const loop = await runLoop([fn], runtimeFor(proxy, { systemNamespace: namespace }));
    await loop.pass(({ reply }) => reply);
    const part = (name, owner = 'a') =>
      cluster.apply({
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { namespace, name, labels: { part: 'x' } },
        data: { toy: owner },
      });
    /** Resolves with what `work` gives or throws in the next reconcile of `a`, and the requests that it made. */
    const act = async (work) => {
      await loop.idle();
      const wanted = ++size;
      const result = new Promise((resolve) => {
        current = async (reader, { metadata, spec }) => {
          if (metadata.name !== 'a' || spec.size !== wanted) return done();
          current = () => done();
          const before = proxy.requests.length;
          const value = await work(reader).catch((error) => error);
          resolve({
            value,
            requests: proxy.requests
              .slice(before)
              .map(({ method, path, url }) =>
                `${method} ${path.split(`/${namespace}/`).at(-1)} ${url.searchParams.get('fieldSelector') ?? ''}`.trim(),
              ),
          });
          return done();
        };
      });
      await cluster.patch(toy, { spec: { size } });
      return result;
    };
    const seen = (name) => loop.pass(({ data }) => data.causes.some((cause) => cause.name === name));
    const holdParts = () =>
      found(() =>
        proxy.requests.findLast(({ isWatch, path, status }) => isWatch && status && path.endsWith('/configmaps')),
      ).then((watch) => (watch.freeze(), watch));
    return { namespace, proxy, loop, toy, part, act, seen, holdParts, set: (next) => (current = next) };
  }
  const names = (objects) => objects.map(({ metadata }) => metadata.name);

  it("make no request, and list a target's own objects alone", async () => {
    const { part, act, seen } = await start();
    await Promise.all([part('mine'), part('other', 'b')]);
    await Promise.all([seen('mine'), seen('other')]);
    const { value, requests } = await act(async (reader) => [
      names(await reader.list(Part, { keys: { toy: 'a' } })),
      (await reader.get(Part, { name: 'other' })).data,
      await reader.get(Part, { name: 'none' }),
    ]);
    assert.deepEqual([value, requests], [[['mine'], { toy: 'b' }, undefined], []]);
  });

  it('are live for a function that has not opted in, through `live`, and for a Secret', async () => {
    const plain = await start({ cachedReads: false });
    assert.deepEqual((await plain.act((reader) => reader.get(Part, { name: 'x' }))).requests, ['GET configmaps/x']);
    assert.ok(plain.loop.passes.every(({ data }) => data.cache === undefined));

    const { namespace, act } = await start();
    await cluster.create({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace, name: 's' },
      stringData: { key: 'k' },
    });
    const { value, requests } = await act(async (reader) => [
      await reader.live.get(Part, { name: 'x' }),
      (await reader.get(Secret, { name: 's' })).data,
    ]);
    assert.deepEqual(
      [value, requests],
      [
        [undefined, { key: btoa('k') }],
        ['GET configmaps/x', 'GET secrets/s'],
      ],
    );
  });

  it('are followed by a wake-up when they were stale', async () => {
    const { part, holdParts, set, toy, loop } = await start();
    const watch = await holdParts();
    await part('late', 'b');
    set(async (reader) =>
      (await reader.get(Part, { name: 'late' })) ? done({ reason: 'Found' }) : waiting('NotYet', 'no part'),
    );
    await cluster.patch(toy, { spec: { size: 9 } });
    await loop.pass(({ reply }) => reply?.reason === 'NotYet');
    watch.thaw();
    await loop.pass(({ reply }) => reply?.reason === 'Found');
  });

  it("are never older than the target's own writes, in this reconcile or an earlier one", async () => {
    const { part, act, seen, holdParts } = await start();
    await part('old');
    await seen('old');
    await holdParts();
    const mine = (reader) => reader.list(Part, { keys: { toy: 'a' } }).then(names);
    const deleting = await act(async (reader) => {
      await reader.delete(Part, await reader.get(Part, { name: 'old' }));
      return mine(reader);
    });
    assert.deepEqual([deleting.value, deleting.requests], [[], ['GET toys/a', 'DELETE configmaps/old']]);
    assert.deepEqual((await act(mine)).value, []);

    const second = await start();
    await second.holdParts();
    const manifest = { metadata: { name: 'new', labels: { part: 'x' } }, data: { toy: 'a' } };
    const creating = await second.act((reader) => reader.create(Part, manifest).then(() => mine(reader)));
    assert.deepEqual([creating.value, creating.requests], [['new'], ['POST configmaps']]);
    assert.deepEqual((await second.act(mine)).value, ['new']);
  });

  it('are live after a reconcile whose write may have gone through unanswered', async () => {
    const { act, holdParts, proxy } = await start();
    await holdParts();
    proxy.intercept = (request) => void (request.loseResponse = () => request.method === 'POST');
    await act((reader) =>
      reader.create(Part, { metadata: { name: 'new', labels: { part: 'x' } }, data: { toy: 'a' } }),
    );
    assert.equal((await act((reader) => reader.get(Part, { name: 'new' }))).value.metadata.name, 'new');
  });

  for (const [what, work] of [
    ['a delete', (reader, doomed) => reader.delete(Part, doomed)],
    ['an effect', (reader) => reader.effect('harm', () => assert.fail('it ran'))],
  ]) {
    for (const [how, read] of [
      ['get', (reader) => reader.get(Part, { name: 'user' })],
      ['list', (reader) => reader.list(Part, { keys: { toy: 'b' } })],
    ]) {
      it(`stop ${what} that rests on a stale ${how}`, async () => {
        const { part, act, seen, holdParts } = await start();
        const doomed = await part('doomed');
        await seen('doomed');
        await holdParts();
        await part('user', 'b');
        const { value } = await act(async (reader) => {
          await read(reader);
          return work(reader, await reader.get(Part, { name: 'doomed' }));
        });
        assert.match(value.message, /has changed since it was read/);
        assert.ok(await cluster.get(doomed));
      });
    }
  }

  describe('a live list by a key', () => {
    const ByToy = view({ ...Part, name: 'ByToy', labels: undefined });
    async function amongOthers(count) {
      const started = await start({ reads: [ByToy] });
      const { part, seen, holdParts } = started;
      for (let n = 0; n < count; n++) await part(`other-${n}`, 'b');
      await part('gone');
      await seen('gone');
      const watch = await holdParts();
      await cluster.deleteAndWait(await part('gone'));
      await part('unseen');
      // The version of a list then belongs to no ConfigMap, and only a bookmark brings it.
      await cluster.namespace();
      return { ...started, watch };
    }
    const mine = (reader) =>
      reader.live.list(ByToy, { namespace: reader.settings.systemNamespace, keys: { toy: 'a' } }).then(names);
    /** What it finds, and the limit of each list that anybody makes meanwhile. */
    async function listMine({ act, proxy }) {
      const before = proxy.requests.length;
      const { value } = await act(mine);
      const lists = proxy.requests
        .slice(before)
        .filter(({ path, isWatch }) => path.endsWith('/configmaps') && !isWatch);
      return [value, lists.map(({ url }) => url.searchParams.get('limit'))];
    }

    it('is one short page among few objects', async () => {
      const started = await amongOthers(2);
      assert.deepEqual(await listMine(started), [['unseen'], ['10']]);
      assert.ok(!started.watch.isClosed);
    });

    it('is the same among many, as the event source catches up without listing again', async () => {
      assert.deepEqual(await listMine(await amongOthers(30)), [['unseen'], ['10']]);
    });

    it('is the whole list if the event source cannot catch up', async () => {
      const started = await amongOthers(30);
      started.proxy.intercept = ({ isWatch }) => isWatch;
      assert.deepEqual(await listMine(started), [['unseen'], ['10', '500']]);
    });
  });

  it('believe nobody but the event source', async () => {
    const { loop, namespace, set, part, seen } = await start();
    await part('real');
    const { cache } = (await seen('real')).data;
    await loop.idle();
    const server = await startServer((_, response) => response.end('{"found":{},"objects":[]}'));
    set(async (reader) => done({ reason: (await reader.get(Part, { name: 'real' })) ? 'Live' : 'Fooled' }));
    for (const more of [{}, { 'ce-authtoken': 'guess' }]) {
      const response = await fetch(`${loop.url}/on-toy`, {
        method: 'POST',
        headers: {
          'ce-specversion': '1.0',
          'ce-id': '1',
          'ce-source': '/',
          'ce-type': 'dev.kube-reflex.resync',
          'ce-subject': `Toy/${namespace}/a`,
          ...more,
        },
        body: JSON.stringify({ cache: { ...cache, url: server.url, found: {} } }),
      });
      assert.equal((await response.json()).reason, 'Live');
    }
    assert.equal(server.requests.length, 0);
    await server.stop();
  });

  it('are told to a reconcile in flight alone', async () => {
    const { loop, part, seen } = await start();
    await part('real');
    const { url, ticket } = (await seen('real')).data.cache;
    await eventually(async () => {
      const read = { view: 'ConfigMap', apiVersion: 'v1', kind: 'ConfigMap' };
      assert.equal((await fetch(url, { method: 'POST', body: JSON.stringify({ ticket, read }) })).status, 204);
    });
    assert.equal((await fetch(`${loop.url}/lookup`, { method: 'POST', body: '{}' })).status, 400);
  });
});
