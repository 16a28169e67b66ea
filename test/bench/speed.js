// Starting, waking and scale, each beside its baseline. docs/performance.md has the method.
import assert from 'node:assert/strict';
import { runCleanups } from '../support/cleanup.js';
import { burst } from './speed/burst.js';
import { bystanders, waitingClones } from './speed/bystanders.js';
import { latency } from './speed/latency.js';
import { scale } from './speed/scale.js';
import { rest, start } from './speed/start.js';
import { startStage } from './speed/stage.js';

/** Each yields rows: `what`, `ours` in `unit`, perhaps a `baseline`, and the `most` that ours, or the ratio, may be. */
const CASES = { start, latency, rest, bystanders, burst, scale, clones: waitingClones };

const only = process.argv.slice(2);
for (const name of only) assert.ok(name in CASES, `the cases are ${Object.keys(CASES).join(', ')}`);

const table = {};
const short = (value) => Number(value.toPrecision(3)).toLocaleString('en');
for (const [name, measure] of Object.entries(CASES).filter(([name]) => only.length === 0 || only.includes(name))) {
  console.error(`${name}…`);
  try {
    for await (const { what, ours, unit, baseline, most } of measure(await startStage())) {
      const figure = baseline === undefined ? ours : ours / baseline;
      table[what] = {
        ours: `${short(ours)} ${unit}`,
        ...(baseline !== undefined && { baseline: `${short(baseline)} ${unit}`, ratio: Number(figure.toFixed(2)) }),
        'at most': most,
        holds: figure <= most,
      };
    }
  } finally {
    await runCleanups();
  }
}
console.table(table, ['ours', 'baseline', 'ratio', 'at most', 'holds']);
