// `npm run test:soak`. docs/faults.md says what it does, and how to repeat a part.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { titleOf } from '../../sandbox/testing/trial.ts';
import { cutOff, SCENARIOS } from './cut-offs.js';
import { checkHistory } from './histories.js';
import { useStage } from './stage.js';

const SEED = Number(process.env.TEST_SEED ?? randomInt(1e9));
const HISTORIES = Number(process.env.TEST_HISTORIES ?? 20);
const ONLY = process.env.TEST_FAULT ?? '';

const tabulate = (counts) =>
  Object.entries(counts)
    .sort()
    .forEach(([name, count]) => console.log(`    ${String(count).padStart(6)} ${name}`));

describe('cut-offs', function () {
  this.timeout(0);
  const stage = useStage();
  const counts = {};
  const struck = new Set();
  let finished = 0;
  after(() => tabulate(counts));

  for (const scenario of SCENARIOS) {
    it(scenario.title, async () => {
      const chosen = (plans) => plans.filter((plan) => titleOf(plan).includes(ONLY));
      for (const { fault, run } of await cutOff(stage, [scenario], chosen)) {
        const name = !fault ? 'racing' : run.isStruck ? fault.is : 'whose write did not come again';
        counts[`runs ${name}`] = (counts[`runs ${name}`] ?? 0) + 1;
        if (run.isStruck)
          struck.add(
            fault.write
              .replace(/patch (\S+) of/, (_, what) => (what === 'status' ? what : 'patch'))
              .replace(/ #.*/, ''),
          );
      }
      finished++;
    });
  }

  it('have struck every verb on every kind that a function declares', function () {
    if (finished < SCENARIOS.length || ONLY) this.skip();
    const declared = stage.functions.flatMap(({ name, writes, unwatched }) =>
      [...writes, ...unwatched].flatMap(([{ resource }, ...verbs]) =>
        verbs.flatMap((verb) =>
          ['get', 'list', 'watch', 'review'].includes(verb) ? [] : `${name}: ${verb} ${resource}`,
        ),
      ),
    );
    assert.deepEqual([...new Set(declared.filter((write) => !struck.has(write)))], []);
  });
});

describe('histories', function () {
  this.timeout(0);
  const stage = useStage();
  const counts = {};
  after(() => tabulate(counts));

  for (let seed = SEED; seed < SEED + HISTORIES; seed++) {
    it(`TEST_SEED=${seed}`, () => checkHistory(stage, { seed, rounds: 5, restarts: seed % 4 === 0, counts }));
  }
});
