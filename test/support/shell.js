import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { scratchFolder } from './cleanup.js';
import { REFLEX } from './cli.js';

const PATIENCE_SECONDS = 120;
const PRELUDE = `
curl() { command curl --silent --show-error --fail-with-body "$@"; }
trap 'echo "hung in: $BASH_COMMAND" >&2; exit 1' TERM`;

/** Runs `script` with `reflex` and the programs in `folder` on its PATH. It stops at a command that fails or hangs. */
export async function shell(script, folder, { env, cwd } = {}) {
  const bin = scratchFolder();
  writeFileSync(join(bin, 'reflex'), '#!/bin/sh\nexec "$NODE" "$PROGRAM" "$@"\n', { mode: 0o755 });
  const all = {
    PATH: [bin, folder, process.env.PATH].filter(Boolean).join(delimiter),
    NODE: process.execPath,
    PROGRAM: REFLEX,
    HOME: bin,
    ...env,
  };
  const args = [String(PATIENCE_SECONDS), 'bash', '-eo', 'pipefail', '-c', `${PRELUDE}\n${script}`];
  return (await promisify(execFile)('timeout', args, { env: all, cwd })).stdout;
}
