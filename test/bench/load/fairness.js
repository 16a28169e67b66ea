import assert from 'node:assert/strict';
import { afterTest } from '../../support/cleanup.js';
import { startServer } from '../../support/servers.js';
import { eventually } from '../../support/wait.js';
import { attend, sized, startStage, times } from '../support/stage.js';
import { cronOf } from './crons.js';
import { watchDataSources } from './data-sources.js';
import { STORAGE_FUNCTIONS } from './storage.js';
import { untilSteady } from './steady.js';

const CRONS = sized(96);

export async function* fairness() {
  const stage = await startStage();
  const registry = await startServer(() => undefined);
  afterTest(() => registry.stop());
  const [hanging, sources] = [await stage.addNamespace(), await watchDataSources(stage)];
  const controller = await attend(await stage.run([...STORAGE_FUNCTIONS, '--insecure-registry', registry.host]));
  await sources.secondsForNew('warm-up');
  await controller.idle();
  const peer = await sources.secondsForNew('alone');

  await times(CRONS, (n) => {
    const source = { registry: { url: `docker://${registry.host}/os-${n}:1` } };
    return stage.cluster.create(cronOf({ namespace: hanging, name: `os-${n}` }, source, '@every 1h'));
  });
  await eventually(() => registry.requests.length > 0);
  // By then the crons hold every slot that they are allowed.
  await untilSteady(() => registry.requests.length, 1000);
  assert.equal(await controller.isIdle(), false, 'the crons no longer hang');
  const ours = await sources.secondsForNew('beside');
  yield { what: `A new target while ${CRONS} crons hang, beside none`, ours, peer, unit: 's', most: 1 };
}
