// What goes on while nothing should.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { conditionOf } from '../../support/cdi.js';
import { attend, counted, programAt, sized, startStage, times } from '../support/stage.js';
import { watchDataSources } from './data-sources.js';
import { untilSteady } from './steady.js';
import { fill, startReflex, startStorage, STORAGE_FUNCTIONS } from './storage.js';

const [SETTLED, UNGRANTED, UNSERVED] = [sized(2750), sized(50), sized(2000)];
/** The timers of clones without a grant have reached their longest by then, and this window holds one of each. */
const [BACK_OFF_SECONDS, WINDOW_SECONDS] = [sized(500), sized(300)];
const OUTAGE_SECONDS = sized(60);

export async function* lookalike() {
  const stage = await startStage();
  const [namespace, sources] = [await stage.addNamespace(), await watchDataSources(stage)];
  await times(SETTLED, (n) => stage.addDataVolume({ namespace, name: `disk-${n}` }));
  const controller = await attend(await stage.run(STORAGE_FUNCTIONS));
  await controller.idle();
  const before = await untilSteady(() => controller.heard.length, 3000);

  const labels = { app: 'lookalike' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'c', image: 'example.com/c' }] } };
  const deployment = await stage.cluster.create({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { namespace: sources.namespace, name: 'cdi-deployment' },
    spec: { selector: { matchLabels: labels }, template },
  });
  await stage.cluster.delete(deployment);
  const seconds = await sources.secondsForNew('beside');
  await untilSteady(() => controller.heard.length, 3000);
  const woken = controller.heard.slice(before).filter(({ subject }) => !subject.endsWith('/beside')).length;
  const what = `A tenant's cdi-deployment comes and goes beside ${counted(SETTLED)} DataVolumes`;
  yield { what: `${what}: wake-ups`, ours: woken, unit: 'events', most: 0 };
  yield { what: `${what}: a new target`, ours: seconds, unit: 's', most: 1 };
}

export async function* ungranted() {
  const storage = await startStorage();
  const { stage, audit, mirrors } = storage;
  const [images, namespace] = [await stage.addNamespace(), await stage.addNamespace()];
  await startReflex(stage);
  const [golden] = (await fill(storage, { namespace: images, prefix: 'golden', count: 1 })).refs;
  const made = await times(UNGRANTED, (n) => stage.addDataVolume({ namespace, name: `disk-${n}` }, { pvc: golden }));
  for (const { metadata } of made)
    await mirrors.volumes.when(metadata, (volume) => conditionOf(volume, 'Ready')?.reason === 'CloneNotAuthorized');

  for (const [when, seconds] of [
    ['at first', BACK_OFF_SECONDS],
    ['at rest', WINDOW_SECONDS],
  ]) {
    const mark = await audit.quiet();
    await sleep(seconds * 1000);
    const ours = (audit.since(mark).length * 60) / seconds;
    yield { what: `${UNGRANTED} clones that lack a grant, ${when}: each minute`, ours, unit: 'requests' };
  }
}

export async function* outage() {
  const stage = await startStage();
  const namespaces = await times(4, () => stage.addNamespace());
  await times(UNSERVED, (n) => stage.addCard(namespaces[n % namespaces.length], n, 'First'));
  const flags = ['--from', programAt('small-function.js')];
  const fn = await stage.serve('on-card', flags);
  await fn.stop();
  const source = await stage.source(fn.url, flags);
  // The first to fail were all sent at once.
  await once(source.changes, 'heard');
  await sleep(OUTAGE_SECONDS * 250);

  let bytes = 0;
  source.child.stderr.on('data', ({ length }) => (bytes += length));
  const before = source.heard.length;
  await sleep(OUTAGE_SECONDS * 1000);
  const what = `A function with ${counted(UNSERVED)} targets is down`;
  yield { what: `${what}: each minute`, ours: ((source.heard.length - before) * 60) / OUTAGE_SECONDS, unit: 'events' };
  yield { what: `${what}: log each day`, ours: (bytes * 86_400) / OUTAGE_SECONDS / 1e6, unit: 'MB' };
}
