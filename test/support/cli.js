import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterTest } from './cleanup.js';
import { eventually, found } from './wait.js';

/** The built executable. `npm test` builds it first. */
export const REFLEX = fileURLToPath(new URL('../../dist/reflex.js', import.meta.url));

/** Starts `reflex`, out of reach of the user's own cluster and settings, until the current test ends. */
export function spawnReflex(args, { env, input, ...options } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(KUBECONFIG|KUBERNETES_|REFLEX_|K_|PORT$)/.test(name),
  );
  const child = spawn(process.execPath, [REFLEX, ...args], {
    ...options,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  child.stdin.end(input);
  const run = { child, stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (run[stream] += text));
  if (process.env.TEST_LOG) child.stderr.pipe(process.stderr);
  run.ended = once(child, 'close').then(([code]) => Object.assign(run, { code }));
  run.stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return run.ended;
  };
  afterTest(() => run.stop('SIGKILL'));
  return run;
}

/** Runs a command to its end. Resolves with `code`, `stdout` and `stderr`. */
export function reflex(args, options) {
  return spawnReflex(args, options).ended;
}

/** Starts `run`, `serve` or `source`, by default on a free port, and resolves once it is ready at `url`. */
export async function startReflex(args, options) {
  const run = spawnReflex(args.includes('--port') ? args : [...args, '--port', '0'], options);
  await found(() => run.stderr.includes('"listening"') || run.child.exitCode !== null);
  run.url = /"listening","url":"([^"]+)"/.exec(run.stderr)?.[1];
  if (!run.url) throw new Error(`reflex ${args.join(' ')} did not start: ${run.stderr}`);
  await eventually(async () => (await fetch(`${run.url}/readyz`)).ok);
  return run;
}
