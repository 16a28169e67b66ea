import { messageOf } from '../../adapters/runtime/errors.ts';

/**
 * Takes all scenarios through each phase before the next, so that they share the slow waits for zero pods.
 * Resolves with whether all passed and nothing was left.
 */
export async function play(scenarios, world) {
  const { fromZero } = world.options;
  const failed = new Set();

  const attempt = (step) => async (scenario) => {
    if (failed.has(scenario)) return;
    try {
      world.signal.throwIfAborted();
      const news = await step(scenario);
      if (news) console.log(`  ${scenario.name}: ${news}`);
    } catch (error) {
      failed.add(scenario);
      console.log(`  ${scenario.name}: FAILED: ${messageOf(error)}`);
    }
  };
  const together = (step) => Promise.all(scenarios.map(attempt(step)));

  const atZero = async ({ name }) => {
    await world.until(`${name} to have no pod`, async () => (await world.podsOf(name)).length === 0);
    return 'zero pods';
  };
  const change = async (scenario) => {
    const began = performance.now();
    const result = `${await scenario.change()} after ${((performance.now() - began) / 1000).toFixed(1)} s`;
    if (!fromZero) return result;
    const [pod] = await world.podsOf(scenario.name);
    if (!pod) throw new Error(`${result}, but its Knative Service has no pod`);
    return `${result}, by the pod ${pod.metadata.name}`;
  };

  console.log('\nPreparing');
  await together((scenario) => scenario.prepare());
  console.log('Changing');
  for (const scenario of scenarios) {
    if (fromZero) await attempt(atZero)(scenario);
    await attempt(change)(scenario);
  }
  console.log('Checking');
  if (fromZero) await together(atZero);
  for (const scenario of scenarios) await attempt(() => scenario.verify())(scenario);
  console.log('Cleaning up');
  const leftovers = await world.cleanUp();
  for (const leftover of leftovers) console.log(`  LEFT BEHIND: ${leftover}`);

  console.log(`\n${scenarios.length - failed.size} passed, ${failed.size} failed`);
  return failed.size === 0 && leftovers.length === 0;
}
