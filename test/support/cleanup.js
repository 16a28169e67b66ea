import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from './wait.js';

const pending = [];

/** Runs `cleanup` when the current test ends, the last one added first. */
export function afterTest(cleanup) {
  pending.push(cleanup);
}

export async function runCleanups() {
  const errors = [];
  while (pending.length > 0)
    await Promise.resolve()
      .then(pending.pop())
      .catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}

/** A folder that lasts until the current test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'reflex-test-'));
  // The daemons of a killed sandbox outlive it by a moment, and may still add files.
  afterTest(() => eventually(() => rmSync(folder, { recursive: true, force: true })));
  return folder;
}
