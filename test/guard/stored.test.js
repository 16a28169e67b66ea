import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { bisect } from '../../functions/on-crd-deleted/bisect.ts';
import { sharedCluster } from '../support/cluster.js';
import { definitionOf } from '../support/definitions.js';
import { LABEL, World } from './world.js';

const packed = (value) => gzipSync(JSON.stringify(value)).toString('base64');

describe('what on-crd-deleted stores', () => {
  // Spelt out here, apart from the code that writes them: every later release must still open these.
  it('opens a record and a stash of format 1', async () => {
    const cluster = await sharedCluster();
    const world = await World.create(cluster);
    const definition = definitionOf({ labels: { [LABEL]: 'objects' } });
    const { metadata, spec } = definition;
    world.removeAfterTest(definition);
    const widget = world.object(definition, 'w', {
      metadata: { uid: 'old', resourceVersion: '7' },
      spec: { n: 1 },
      status: { ok: true },
    });
    await cluster.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: {
        namespace: world.namespace,
        name: `crd.${metadata.name}`,
        labels: { 'kube-reflex.dev/record': 'crd' },
      },
      data: {
        version: '1',
        crd: metadata.name,
        kind: `Widget.${spec.group}`,
        state: '{"guard":"objects","stashes":[{"version":"9","parts":2}],"recreatedAt":["2026-01-02T03:04:05Z"]}',
      },
      binaryData: { 'definition.json.gz': packed({ metadata, spec }) },
    });
    await cluster.create({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: world.namespace, name: `stash.${metadata.name}.9-1` },
      type: 'kube-reflex.dev/stash',
      data: { version: btoa('1'), 'objects.json.gz': packed([widget]) },
    });

    await world.guard('add', metadata.name, '--objects');
    await world.settle(definition);
    const restored = await cluster.get(widget);
    assert.deepEqual([restored.spec, restored.status], [widget.spec, widget.status]);
  });
});

describe('the search through history', () => {
  it('finds the first version whatever the guesses, and in two questions after a right one', async () => {
    const version = fc.bigInt(1n, 10n ** 12n);
    const property = fc.asyncProperty(
      version,
      version,
      fc.array(version, { maxLength: 4 }),
      async (first, span, guesses) => {
        let questions = 0;
        const holds = async (at) => ++questions && at >= first;
        assert.equal(await bisect(holds, 0n, first + span, guesses), first);
        questions = 0;
        await bisect(holds, 0n, first + span, [first]);
        assert.ok(questions <= 2);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
