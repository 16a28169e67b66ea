/** Random histories of moves and faults, and what must hold after each round of one. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { eventually, PATIENCE_MS } from '../support/wait.js';
import { cdi, DESIRED, GUARD, Kit } from './kit.js';
import { CLONES, CREATIONS, makeMove, MOVES } from './moves.js';
import { FATES, MISHAPS, Weather } from './weather.js';

const RESTART = 'API server restarted';

const variant = fc.nat(9999);
const stepOf = (names) => fc.record({ name: names, n: variant, ms: fc.constantFrom(0, 0, 10, 40, 150, 400) });
const oneOf = (table) => fc.constantFrom(...Object.keys(table));
const exactly = (length, item) => fc.array(item, { minLength: length, maxLength: length });

const step = stepOf(
  fc.oneof(
    { weight: 6, arbitrary: oneOf(MOVES) },
    { weight: 2, arbitrary: oneOf(CREATIONS) },
    { weight: 2, arbitrary: oneOf(MISHAPS) },
  ),
);
/** Some delays outlast the event source's patience. */
const fate = fc.record({ fate: oneOf(FATES), ms: fc.oneof(fc.nat(100), fc.nat(1000), fc.nat(5000)) });
const forecast = exactly(40, fc.option(fate, { freq: 2 }));

/** It opens with every creation, in any order, so that later moves have something to act on. */
function history(rounds, restarts) {
  const creations = Object.keys(CREATIONS);
  const opening = fc
    .shuffledSubarray(creations, { minLength: creations.length })
    .chain((names) => fc.tuple(...names.map((name) => stepOf(fc.constant(name)))));
  const later = exactly(rounds - 1, fc.record({ steps: exactly(10, step), forecast }));
  return fc.tuple(fc.record({ steps: opening, forecast }), later, variant).map(([first, rest, n]) => {
    const all = [first, ...rest];
    const withRestart = ({ steps, ...round }) => ({ ...round, steps: steps.toSpliced(n % 10, 0, { name: RESTART }) });
    return restarts ? all.with(n % rounds, withRestart(all[n % rounds])) : all;
  });
}

/** Plays the history that `seed` gives. Timing is not seeded, so a failure is not shrunk. */
export async function checkHistory(stage, { seed, rounds, restarts = false, counts = {} }) {
  const weather = await Weather.start(stage, counts);
  const done = [];
  const property = fc.asyncProperty(fc.noShrink(history(rounds, restarts)), (all) => play(stage, weather, all, done));
  const { failed, errorInstance: cause } = await fc.check(property, { seed, numRuns: 1, unbiased: true });
  if (!failed) return;
  const heard = [...weather.testbed.unsettled].map(([target, last]) => `${target} is ${last}`);
  weather.clear();
  await weather.stopSource().then(() => weather.startSource());
  await stage.clear().catch(() => undefined);
  throw new Error([`seed ${seed}: ${cause.message}`, ...heard, 'after:', ...done].join('\n'), { cause });
}

async function play(stage, weather, rounds, done) {
  const kit = new Kit(stage, await stage.cluster.namespace('run'));
  await Promise.all([kit.grantObjects(), kit.addOther()]);
  await kit.addFilled('source', {}, { namespace: kit.other });
  const untilQuiet = async (check) => {
    done.push('(quiet)');
    await eventually(async () => {
      assert.ok(weather.isCalm, 'things do not get quiet');
      await weather.testbed.assertNothingToWrite();
      await check(kit, (await stage.census()).about(kit.namespace));
      assert.ok(weather.isCalm, 'things do not stay quiet');
    }, 2 * PATIENCE_MS);
    weather.count('checks');
  };

  for (const { steps, forecast } of rounds) {
    weather.forecast = [...forecast];
    for (const { name, n, ms = 0 } of steps) {
      done.push(`${name} (${n})`);
      weather.count(name in MOVES ? 'moves' : name);
      if (name === RESTART) await stage.cluster.plane.restartApiServer();
      else await (name in MOVES ? makeMove(kit, name, n) : MISHAPS[name](weather, n));
      await sleep(ms);
    }
    weather.startSource();
    await eventually(() => weather.isCalm, 2 * PATIENCE_MS).catch(() => undefined);
    weather.clear();
    await untilQuiet(hasNoStrays);
  }

  await untilQuiet(async (_, objects) => {
    await supplyAll(kit);
    await hasFinishedAll(kit, objects);
  });
  await stage.clear();
}

const isTemporary = ({ kind, metadata }) => kind === 'Job' || metadata.labels?.[cdi('OwnedByUID')] !== undefined;

/** Each temporary object is for a target that exists and is unfinished. A CRD has a record if it is guarded. */
async function hasNoStrays(kit, objects) {
  const isUnfinished = ({ metadata, status }) =>
    !metadata.deletionTimestamp && ![status?.phase, metadata.annotations?.[cdi('clonePhase')]].includes('Succeeded');
  const uids = objects.filter(isUnfinished).map(({ metadata }) => metadata.uid);
  const targetOf = ({ labels, ownerReferences }) => labels?.[cdi('OwnedByUID')] ?? ownerReferences?.[0].uid;
  const strays = objects.filter((each) => isTemporary(each) && !uids.includes(targetOf(each.metadata)));
  assert.deepEqual(strays.map(describe), []);

  const [definition, group, record] = await Promise.all(
    [kit.definition(), kit.group(), kit.record()].map((each) => kit.cluster.get(each)),
  );
  const label = definition?.metadata.labels?.[GUARD];
  const isGuarded = definition !== undefined && (label ? label !== 'false' : group !== undefined);
  assert.equal(
    record && JSON.parse(record.data.state).incarnation?.uid,
    isGuarded ? definition.metadata.uid : undefined,
  );
}

/** Takes away every reason to wait. */
async function supplyAll(kit) {
  const moves = [
    'stop the VM',
    'create the class',
    'create the source',
    'create the VolumeCloneSource',
    'create the cron',
  ];
  for (const name of moves) await makeMove(kit, name);
}

async function hasFinishedAll(kit, objects) {
  const find = (kind, name) => objects.find((each) => each.kind === kind && each.metadata.name === name);
  await kit.hasSucceeded('source');
  for (const name of CLONES) if (find('PersistentVolumeClaim', name)) await kit.isCloned(name);
  const copy = find('DataVolume', 'copy');
  const other = (error) => (copy.spec.sourceRef ? kit.hasSucceeded('copy', kit.disks[1].bytes) : Promise.reject(error));
  if (copy) await kit.hasSucceeded('copy').catch(other);

  const desired = (await kit.live(kit.cron())).metadata.annotations[DESIRED];
  const format = (await kit.live(kit.profile())).spec.dataImportCronSourceFormat;
  await kit.keeps(
    kit.disks.find(({ digest }) => digest === desired),
    format,
  );

  const { spec } = find('ClusterCatalog', kit.namespace) ?? {};
  const image = Object.keys(kit.catalogs).find((name) => kit.catalogs[name].pinned === spec?.source.image.ref);
  if (spec && spec.availabilityMode !== 'Unavailable' && image !== 'broken') await kit.serves(image);
  assert.deepEqual(objects.filter(isTemporary).map(describe), []);
}

function describe({ kind, metadata }) {
  return `${kind} ${metadata.namespace}/${metadata.name}`;
}
