import assert from 'node:assert/strict';
import { eventually } from '../../support/wait.js';
import { counted, LONG_MS, programAt, sized, startStage, times } from '../support/stage.js';

const [TARGETS, NAMESPACES, SAMPLES] = [sized(50_000), sized(100), sized(100)];

async function settledIn({ url }) {
  const { functions } = await (await fetch(`${url}/inspect/overview`)).json();
  const { unchanged = 0, changed = 0 } = functions[0].counts;
  return unchanged + changed;
}

export async function* crowd() {
  const stage = await startStage();
  const namespaces = await times(NAMESPACES, () => stage.addNamespace());
  await times(TARGETS, (n) => stage.addCard(namespaces[n % NAMESPACES], n, 'First'));
  const source = await stage.loop('on-card', ['--from', programAt('small-function.js')]);
  // An overview walks every target, so it is asked for seldom.
  await eventually(async () => (await settledIn(source)) === TARGETS, LONG_MS, 5000);
  await source.idle();

  const taken = [];
  while (taken.length < SAMPLES) {
    const n = Math.floor((taken.length * TARGETS) / SAMPLES);
    const changed = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace: namespaces[n % NAMESPACES], name: `card-${n}` },
    };
    const isReply = ({ subject, reason }) => subject.endsWith(`/${changed.metadata.name}`) && reason === 'Second';
    source.heard.length = 0;
    const began = performance.now();
    await stage.cluster.patch(changed, { data: { text: 'Second' } });
    await source.until(() => source.heard.some(isReply));
    taken.push((performance.now() - began) / 1000);
  }
  assert.equal(await settledIn(source), TARGETS);
  const what = `${counted(TARGETS)} settled targets`;
  yield { what: `${what}: the source's peak memory`, ours: source.peakMib(), unit: 'MiB', most: 250 };
  yield { what: `${what}: change to reply, slowest of ${SAMPLES}`, ours: Math.max(...taken), unit: 's', most: 1 };
}
