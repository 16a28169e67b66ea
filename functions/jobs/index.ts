/** `node job.js COMMAND`: the programs that Jobs run. Each ends with a termination message and an exit code. */
import { writeFileSync } from 'node:fs';
import { messageOf } from '../../adapters/runtime/errors.ts';
import { createLog } from '../../adapters/runtime/log.ts';
import {
  encodeResult,
  EXIT_CODE,
  type ImportResult,
  TERMINATION_VARIABLE,
} from '../../adapters/volumes/import-contract.ts';
import { runCopy } from './clone/copy.ts';
import { runGrow } from './clone/grow.ts';
import { JobFailure, resultOf } from './failure.ts';
import { runImport } from './import/index.ts';
import type { Job, Success } from './job.ts';

const COMMANDS = new Map<string, (job: Job) => Promise<Success>>([
  ['import', runImport],
  ['copy', runCopy],
  ['grow', runGrow],
]);

async function run(name: string, job: Job): Promise<ImportResult> {
  try {
    const command = COMMANDS.get(name);
    if (!command) throw new JobFailure('InvalidRequest', `usage: job.js ${[...COMMANDS.keys()].join('|')}`);
    return { succeeded: true, ...(await command(job)) };
  } catch (error) {
    return resultOf(job.signal.aborted ? job.signal.reason : error);
  }
}

function report(result: ImportResult, { env, log }: Job): number {
  if (result.succeeded) log.info('finished', { result: result.message });
  else log.error('failed', { reason: result.reason, error: result.message, retry: result.retry });
  try {
    const path = env[TERMINATION_VARIABLE];
    if (path) writeFileSync(path, encodeResult(result));
  } catch (error) {
    log.warn('cannot write the termination message', { error: messageOf(error) });
  }
  if (result.succeeded) return EXIT_CODE.succeeded;
  return result.retry ? EXIT_CODE.retry : EXIT_CODE.permanent;
}

const stopping = new AbortController();
for (const name of ['SIGTERM', 'SIGINT']) {
  process.on(name, () => stopping.abort(new JobFailure('Interrupted', `the Job was stopped by ${name}`)));
}
const job: Job = { env: process.env, log: createLog(), signal: stopping.signal };
process.exit(report(await run(process.argv[2] ?? '', job), job));
