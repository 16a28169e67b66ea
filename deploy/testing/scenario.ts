import { deepStrictEqual } from 'node:assert';
import pMap from 'p-map';
import type { ReflexFunction, Settings } from '../../adapters/reconciler/index.ts';
import { messageOf } from '../../adapters/runtime/errors.ts';
import type { TestCluster } from './cluster.ts';
import type { Fault, Run } from './faults.ts';
import { Testbed } from './testbed.ts';
import { eventually } from './wait.ts';

const RUNS_AT_ONCE = 8;

export interface World {
  readonly cluster: TestCluster;
  /** New for each run. Put its name into the names of cluster-scoped objects. */
  readonly namespace: string;
}

export interface Scenario {
  /** Makes and changes objects, with the functions running. */
  given(world: World): Promise<unknown>;
  /** Throws until the end state is right. */
  expect(world: World): Promise<unknown>;
  readonly settings?: Partial<Settings>;
}

type Functions = ReflexFunction | readonly ReflexFunction[];

/** Plays a scenario, and checks that its end state comes about, and that a pass then finds nothing to write. */
export async function runScenario(cluster: TestCluster, functions: Functions, scenario: Scenario): Promise<void> {
  await onTestbed(cluster, functions, scenario, (testbed) => play(testbed, scenario, 'with no fault'));
}

/**
 * Plays a scenario again for each of its writes: once with the pass killed there, and once with only the answer lost.
 * Then once with passes racing. Each run must reach the end state, and leave no more objects than the first did.
 * Resolves with the number of writes.
 */
export async function cutOffAfterEveryWrite(
  cluster: TestCluster,
  functions: Functions,
  scenario: Scenario,
): Promise<number> {
  return onTestbed(cluster, functions, scenario, async (testbed) => {
    const clean = await play(testbed, scenario, 'with no fault');
    await testbed.untilNothingToWrite();
    const { writes } = clean;
    if (writes === 0)
      throw new Error('no pass wrote anything for a target that is in, or named after, the namespace of the run');
    const endsAlike = async ({ namespace }: Run): Promise<void> => {
      deepStrictEqual(await testbed.inventory(namespace), await testbed.inventory(clean.namespace));
    };
    const faults = Array.from({ length: writes }, (_, at): Fault[] => [
      { is: 'killed', write: at + 1 },
      { is: 'unanswered', write: at + 1 },
    ]).flat();
    const playWith = (fault: Fault): Promise<Run> =>
      play(testbed, scenario, `${fault.is} after write ${fault.write}`, { fault, endsAlike });
    await pMap(faults, playWith, { concurrency: RUNS_AT_ONCE });
    await testbed.startLoop();
    await play(testbed, scenario, 'with passes racing', { endsAlike });
    return writes;
  });
}

async function onTestbed<T>(
  cluster: TestCluster,
  functions: Functions,
  { settings }: Scenario,
  work: (testbed: Testbed) => Promise<T>,
): Promise<T> {
  const testbed = await Testbed.create(cluster, [functions].flat(), settings);
  try {
    await testbed.startLoop();
    const result = await work(testbed);
    await testbed.untilNothingToWrite();
    return result;
  } finally {
    await testbed.stop();
  }
}

async function play(
  testbed: Testbed,
  scenario: Scenario,
  title: string,
  { fault, endsAlike }: { fault?: Fault; endsAlike?: (run: Run) => Promise<void> } = {},
): Promise<Run> {
  const { cluster } = testbed;
  const run = { namespace: await cluster.namespace('run'), fault, writes: 0 };
  const world = { cluster, namespace: run.namespace };
  testbed.track(run);
  try {
    await scenario.given(world);
    await eventually(async () => {
      await scenario.expect(world);
      await endsAlike?.(run);
    });
    return run;
  } catch (error) {
    const heard = [...testbed.unsettled]
      .filter(([target]) => target.includes(run.namespace))
      .map(([target, last]) => `\n${target} is ${last}`);
    throw new Error(`${title}: ${messageOf(error)}${heard.join('')}`, { cause: error });
  }
}
