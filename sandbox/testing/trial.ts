/** Plays scenarios a batch at a time, and holds each run with a fault against the one without. */
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../adapters/runtime/errors.ts';
import { Census } from './census.ts';
import { type Fault, FAULT_KINDS, Run } from './faults.ts';
import type { Scenario, World } from './scenario.ts';
import type { Testbed } from './testbed.ts';
import { eventually } from '../wait.ts';

const RUNS_AT_ONCE = 12;

/** With so many at once, looking often would cost more than the work that is waited for. */
const patiently = (check: () => Promise<unknown>): Promise<unknown> => eventually(check, undefined, 1000);

export interface Plan {
  readonly scenario: Scenario & { readonly title?: string };
  readonly fault?: Fault;
  /** The run that this one must end like. Without a `fault` as well, this one has reconciles racing. */
  readonly model?: Run;
}

export interface Played extends Plan {
  readonly run: Run;
  readonly world: World;
}

export function playClean(testbed: Testbed, scenarios: readonly Plan['scenario'][]): Promise<Played[]> {
  return playAll(
    testbed,
    scenarios.map((scenario) => ({ scenario })),
  );
}

/** `choose` may leave out some of the runs that there could be. */
export async function playWithFaults(
  testbed: Testbed,
  clean: readonly Played[],
  choose = (plans: Plan[]): Plan[] => plans,
): Promise<Played[]> {
  const plans = choose(clean.flatMap(plansAfter));
  const races = plans.filter(({ fault }) => !fault);
  const second = races.length > 0 && (await testbed.startReadySource());
  const raced = await playAll(testbed, races).finally(() => second && testbed.stopSource(second));
  const cuts = plans.filter(({ fault }) => fault);
  return [...raced, ...(await playAll(testbed, cuts))];
}

export function titleOf({ scenario: { title }, fault, model }: Plan): string {
  const how = fault ? `${fault.is} at "${fault.write}"` : model ? 'with reconciles racing' : 'with no fault';
  return title ? `${title}, ${how}` : how;
}

function plansAfter({ scenario, run: model }: Played): Plan[] {
  if (model.writes.length === 0)
    throw new Error('no reconcile wrote anything for a target that is in, or named after, the namespace of the run');
  const faults = model.writes.flatMap((write) => FAULT_KINDS.map((is) => ({ is, write })));
  return [undefined, ...faults].map((fault) => ({ scenario, model, fault }));
}

async function playAll(testbed: Testbed, plans: readonly Plan[]): Promise<Played[]> {
  const batches = plans.filter(({ scenario }) => scenario.isAlone).map((plan) => [plan]);
  const others = plans.filter(({ scenario }) => !scenario.isAlone);
  while (others.length > 0) batches.push(others.splice(0, RUNS_AT_ONCE));
  const played: Played[] = [];
  const failures: string[] = [];
  for (const batch of batches) {
    await playBatch(testbed, batch).then(
      (runs) => played.push(...runs),
      (error: unknown) => failures.push(messageOf(error)),
    );
  }
  if (failures.length > 0) throw new Error(failures.join('\n\n'));
  return played;
}

async function playBatch(testbed: Testbed, plans: readonly Plan[]): Promise<Played[]> {
  const batch = await Promise.all(plans.map((plan) => begin(testbed, plan)));
  try {
    await forEachRun(testbed, batch, (each) => play(testbed, each));
    await untilEnded(testbed, batch);
    const stalled = batch.filter(({ run }) => run.disarm());
    await testbed.drained();
    await untilEnded(testbed, stalled);
    return batch;
  } finally {
    testbed.soleRun = undefined;
    for (const { run } of batch) {
      run.disarm();
      testbed.runs.delete(run);
    }
  }
}

async function begin(testbed: Testbed, plan: Plan): Promise<Played> {
  const { cluster } = testbed;
  const run = new Run(await cluster.namespace('run'), plan.fault);
  testbed.runs.add(run);
  testbed.clocks.set(plan.scenario.isAlone ? '' : run.namespace, run.clock);
  if (plan.scenario.isAlone) testbed.soleRun = run;
  return { ...plan, run, world: { cluster, namespace: run.namespace, clock: run.clock } };
}

async function play(testbed: Testbed, { scenario, run, world }: Played): Promise<void> {
  if (scenario.prepare) {
    await scenario.prepare(world);
    await patiently(() => testbed.assertAtRest(run));
  }
  run.isArmed = true;
  await scenario.given(world);
  await patiently(() => scenario.expect(world));
}

/** The end state is looked at again last, since a late write could undo it. */
async function untilEnded(testbed: Testbed, batch: readonly Played[]): Promise<void> {
  const open = new Set(batch);
  if (open.size === 0) return;
  await patiently(async () => {
    const census = await Census.take(testbed.cluster, testbed.functions);
    await forEachRun(testbed, [...open], async (each) => {
      const { scenario, run, model, world } = each;
      if (scenario.leaves) assertLeaves(census.tally(run.namespace), scenario.leaves);
      if (model) assertAlike(census.outline(run.namespace), census.outline(model.namespace));
      await testbed.assertAtRest(run);
      await scenario.expect(world);
      open.delete(each);
    });
  });
}

function assertLeaves(left: object, leaves: object): void {
  if (!isDeepStrictEqual(left, leaves))
    throw new Error(`it leaves ${JSON.stringify(left)}, but the scenario's "leaves" is ${JSON.stringify(leaves)}`);
}

function assertAlike(actual: readonly string[], expected: readonly string[]): void {
  const surplus = (all: readonly string[], others: readonly string[]): string[] =>
    others.reduce((left, line) => (left.includes(line) ? left.toSpliced(left.indexOf(line), 1) : left), [...all]);
  const lines = [
    ...surplus(actual, expected).map((line) => `\n+ ${line}`),
    ...surplus(expected, actual).map((line) => `\n- ${line}`),
  ];
  if (lines.length > 0) throw new Error(`it leaves other objects than the run with no fault:${lines.join('')}`);
}

/** Lets all finish, and then tells of each that failed. */
async function forEachRun(
  { unsettled }: Testbed,
  batch: readonly Played[],
  work: (each: Played) => Promise<void>,
): Promise<void> {
  const failures: string[] = [];
  const attempt = (each: Played): Promise<void> =>
    work(each).catch((error: unknown) => {
      const heard = [...unsettled]
        .filter(([target]) => target.includes(each.run.namespace))
        .map(([target, last]) => `\n${target} is ${last}`);
      failures.push(`${titleOf(each)}: ${messageOf(error)}${heard.join('')}`);
    });
  await Promise.all(batch.map(attempt));
  if (failures.length > 0) throw new Error(failures.join('\n\n'));
}
