import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { scratchFolder } from '../../support/cleanup.js';
import { sharedCluster } from '../../support/cluster.js';
import { definitionOf } from '../../support/definitions.js';
import { refuse } from '../../support/proxy.js';
import { eventually, PATIENCE_MS, unique } from '../../support/wait.js';
import { ANNOTATION, concurrently, essence, LABEL, versionWith, withVersions, World } from './fixtures.js';

const INTEGER = { type: 'integer' };

describe('on-crd-deleted: upgrades and downgrades', function () {
  this.timeout(60_000 + 2 * PATIENCE_MS);
  let cluster;
  before(async () => (cluster = await sharedCluster()));
  const it = concurrently(() => World.create(cluster));

  const replace = (definition) => cluster.kubectl(['replace', '-f', '-'], JSON.stringify(definition));
  const serverSide = (object, manager) =>
    cluster.kubectl(['apply', '--server-side', `--field-manager=${manager}`, '-f', '-'], JSON.stringify(object));
  const exported = async (world, { metadata }) => loadAll(await world.guard('export', metadata.name));
  /** Whether the deletion is over before the first pass decides which CRD its objects are read through. */
  const DELETIONS = {
    'had stashed them': (world, definition) => world.deleteOnceStashed(definition),
    'slept through it all': (_world, definition) => cluster.deleteAndWait(definition),
  };

  it('outlasts "kubectl replace", says so, and still lets go when only the label is taken off', async (world) => {
    const definition = await world.defineWithObjects();
    await replace(definition);
    await world.settle(definition);
    assert.equal((await cluster.get(definition)).metadata.labels[LABEL], 'objects');
    assert.match((await world.event(definition, 'ReplacedUnguarded')).message, /stays guarded \(objects\)/);

    await world.label(definition, null);
    await world.settle(definition);
    assert.equal(await world.record(definition), undefined);
    assert.equal((await cluster.get(definition)).metadata.annotations?.[ANNOTATION], undefined);
  });

  it('outlasts a replace as soon as it has a record, though the CRD changed during the first reconcile', async (world) => {
    const definition = await world.define({ guard: 'definition' });
    world.proxy.intercept = async ({ method, path }) => {
      if (method === 'PATCH' && path.endsWith(definition.metadata.name))
        await cluster.patch(definition, { metadata: { labels: { team: 'a' } } });
      return false;
    };
    await eventually(async () => {
      await world.pass(definition);
      assert.ok(await world.record(definition));
    });
    await replace({ ...definition, metadata: { name: definition.metadata.name } });
    await world.settle(definition);
    assert.equal((await cluster.get(definition)).metadata.labels?.[LABEL], 'definition');
  });

  it('outlasts a replace and a deletion that it slept through', async (world) => {
    const definition = await world.defineWithObjects();
    const widget = await cluster.create(world.object(definition, 'a'));
    await replace(definition);
    await cluster.deleteAndWait(definition);
    await world.settle(definition);
    assert.equal((await cluster.get(definition)).metadata.labels[LABEL], 'objects');
    assert.ok(await cluster.get(widget));
  });

  it('lets "guard remove" stick after a replace that no pass has seen', async (world) => {
    const definition = await world.defineWithObjects();
    await replace(definition);
    await world.guard('remove', definition.metadata.name);
    await cluster.deleteAndWait(definition);
    await world.settle(definition);
    assert.equal(await cluster.get(definition), undefined);
  });

  it('leaves a CRD that it installed from a file to a later server-side apply', async (world) => {
    const definition = definitionOf({ annotations: { release: '1' } });
    world.removeAfterTest(definition);
    const file = join(scratchFolder(), 'crd.json');
    writeFileSync(file, JSON.stringify(definition));
    await world.guard('add', file);
    definition.metadata.annotations.release = '2';
    await serverSide(withVersions(definition, versionWith({ spec: { size: INTEGER } })), 'argocd');
    assert.deepEqual((await cluster.get(definition)).metadata.labels, { [LABEL]: 'definition' });
  });

  it('brings back the objects of a CRD that joins a guarded group later', async (world) => {
    const group = `${unique('g')}.test`;
    await world.guard('add', '--group', group, '--objects');
    const definition = await world.define({ group });
    await world.settle(definition);
    const widget = await cluster.patch(
      await cluster.create(world.object(definition, 'a')),
      { status: { ok: true } },
      'status',
    );
    await cluster.deleteAndWait(definition);
    await world.passUntil(definition, 'ObjectsRestored');
    assert.deepEqual(essence(await cluster.get(widget)), essence(widget));

    await world.guard('remove', '--group', group);
    assert.doesNotMatch(
      await cluster.kubectl(['get', 'clusterroles,clusterrolebindings', '-o', 'name']),
      RegExp(group),
    );
  });

  it("makes no role for a group of Kubernetes' own", async (world) => {
    const { code, stderr } = await world.reflex('guard', 'add', '--group', 'rbac.authorization.k8s.io', '--objects');
    assert.ok(code === 1 && stderr.includes('kinds that are not CRDs'), stderr);
    assert.doesNotMatch(await cluster.kubectl(['get', 'clusterroles', '-o', 'name']), /guard-group:rbac/);
  });

  for (const [when, remove] of Object.entries(DELETIONS)) {
    it(`keeps a field that an older CRD lacks, if it ${when}`, async (world) => {
      const definition = await world.defineWithObjects({
        versions: [versionWith({ spec: { size: INTEGER, depth: INTEGER } })],
      });
      const deep = await cluster.create(world.object(definition, 'deep', { spec: { size: 1, depth: 2 } }));
      await cluster.create(world.object(definition, 'flat', { spec: { size: 1 } }));
      await remove(world, definition);
      const older = await cluster.define(withVersions(definition, versionWith({ spec: { size: INTEGER } })));

      const { outcome, message } = await world.passUntil(definition, 'RestoreRefused');
      assert.equal(outcome, 'blocked');
      assert.match(message, /^1 of 2 objects are not back whole.*unknown field "spec.depth"/);
      assert.deepEqual(
        (await exported(world, definition)).map(({ spec }) => spec),
        [deep.spec],
      );
      assert.deepEqual((await cluster.get(definition)).spec, older.spec);

      await serverSide(definition, 'test');
      await world.passUntil(definition, 'ObjectsRestored');
      assert.deepEqual((await cluster.get(deep)).spec, deep.spec);
    });

    it(`keeps objects of a version that a newer CRD lacks, if it ${when}`, async (world) => {
      const [alpha, stable] = ['v1alpha1', 'v1'].map((name) => versionWith({ name, spec: { size: INTEGER } }));
      const definition = await world.defineWithObjects({ versions: [alpha] });
      const widget = world.object(definition, 'a', { spec: { size: 1 } });
      await cluster.create({ ...widget, apiVersion: `${definition.spec.group}/v1alpha1` });
      await remove(world, definition);
      const newer = await cluster.define(withVersions(definition, stable));

      const { message } = await world.passUntil(definition, 'VersionNotServed');
      assert.match(message, /^1 of 1 .*is of v1alpha1, which the CRD does not serve: install one that does, or export/);
      assert.deepEqual((await cluster.get(definition)).spec, newer.spec);
      const edited = (await world.guard('export', definition.metadata.name)).replace('/v1alpha1', '/v1');
      await cluster.kubectl(['apply', '-f', '-'], edited);
      await world.settle(definition);
      assert.deepEqual([(await cluster.get(widget)).spec, await world.stashes()], [widget.spec, []]);
    });
  }

  it('says that fields may be lost if it is not allowed to widen an older CRD', async (world) => {
    const definition = await world.defineWithObjects({
      versions: [versionWith({ spec: { size: INTEGER, depth: INTEGER } })],
    });
    const widget = await cluster.create(world.object(definition, 'a', { spec: { size: 1, depth: 2 } }));
    await cluster.deleteAndWait(definition);
    const metadata = { ...definition.metadata, labels: { [LABEL]: 'objects' }, annotations: { [ANNOTATION]: 'true' } };
    await cluster.define(withVersions({ ...definition, metadata }, versionWith({ spec: { size: INTEGER } })));
    world.proxy.intercept = (request) =>
      request.method === 'PATCH' && request.path.includes('definitions/') && refuse(request, 403);
    assert.equal((await world.passUntil(definition, 'FieldsPruned')).outcome, 'blocked');
    assert.deepEqual((await cluster.get(widget)).spec, { size: 1 });
  });

  it('tells beforehand of objects that a tightened schema would refuse, and hands them over after', async (world) => {
    const definition = await world.defineWithObjects({ versions: [versionWith({ spec: { size: INTEGER } })] });
    const [large] = await Promise.all(
      [99, 1].map((size) => cluster.create(world.object(definition, `size-${size}`, { spec: { size } }))),
    );
    const listed = async () =>
      JSON.parse((await world.reflex('guard', 'list', '-o', 'json')).stdout).crds.find(
        ({ name }) => name === definition.metadata.name,
      );
    assert.deepEqual((await listed()).problems, []);
    await cluster.apply(withVersions(definition, versionWith({ spec: { size: { ...INTEGER, maximum: 9 } } })));
    await eventually(async () =>
      assert.match(await world.problems(), /1 of its 2 live objects would be refused.*size-99/),
    );

    await cluster.deleteAndWait(definition);
    await world.passUntil(definition, 'RestoreRefused');
    const mended = (await world.guard('export', definition.metadata.name)).replace('size: 99', 'size: 9');
    await cluster.kubectl(['apply', '-f', '-'], mended);
    await world.settle(definition);
    assert.deepEqual((await cluster.get(large)).spec, { size: 9 });
    assert.deepEqual((await listed()).problems, []);
  });

  it('finishes an object without a status that the schema refuses, and does not make it twice', async (world) => {
    const definition = await world.defineWithObjects({ versions: [versionWith({ status: { count: INTEGER } })] });
    const widget = await cluster.patch(
      await cluster.create(world.object(definition, 'a')),
      { status: { count: 99 } },
      'status',
    );
    await cluster.apply(withVersions(definition, versionWith({ status: { count: { ...INTEGER, maximum: 9 } } })));
    await cluster.deleteAndWait(definition);
    assert.match((await world.passUntil(definition, 'StatusRefused')).message, /is back without its status/);
    assert.deepEqual(essence(await cluster.get(widget)), { ...essence(widget), status: undefined });
    assert.equal((await world.event(definition, 'StatusRefused')).type, 'Warning');

    await cluster.delete(widget);
    assert.equal((await world.pass(definition)).outcome, 'blocked');
    assert.equal(await cluster.get(widget), undefined);
    assert.deepEqual((await exported(world, definition))[0].status, { count: 99 });
  });

  it('waits for a conversion webhook, so that the field managers are as before', async (world) => {
    let isUp = true;
    const clientConfig = await world.webhook(({ objects, desiredAPIVersion: apiVersion }) =>
      isUp
        ? { result: { status: 'Success' }, convertedObjects: objects.map((object) => ({ ...object, apiVersion })) }
        : { result: { status: 'Failed', message: 'down' } },
    );
    const spec = { size: INTEGER };
    const definition = await world.defineWithObjects({
      versions: [versionWith({ spec }), versionWith({ name: 'v2', storage: false, spec })],
    });
    const conversion = { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
    await cluster.patch(definition, { spec: { conversion } });
    const sized = (size) => ({
      ...world.object(definition, 'a', { spec: { size } }),
      apiVersion: `${definition.spec.group}/v2`,
    });
    await serverSide(sized(1), 'argocd');
    const managers = async () => (await cluster.get(world.object(definition, 'a'))).metadata.managedFields;
    const before = await managers();
    await cluster.deleteAndWait(definition);
    isUp = false;
    await world.passUntil(definition, 'ConversionFailed');
    isUp = true;
    await world.passUntil(definition, 'ObjectsRestored');
    assert.deepEqual(await managers(), before);
    await serverSide(sized(2), 'argocd');
  });
});
