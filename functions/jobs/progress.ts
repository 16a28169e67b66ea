import type { Log } from '../../adapters/runtime/log.ts';

const INTERVAL_MS = 2000;

/** Logs how far a step has come, at its start and then every few seconds. `total` may be unknown. */
export function progressOf(log: Log, step: string, total: number | undefined): (done: number) => void {
  let next = 0;
  return (done) => {
    if (performance.now() < next && done !== total) return;
    next = performance.now() + INTERVAL_MS;
    const progress = total ? `${Math.min(100, (100 * done) / total).toFixed(1)}%` : 'N/A';
    log.info('progress', { step, progress, bytes: done });
  };
}

export async function* counted(chunks: AsyncIterable<Buffer>, report: (done: number) => void): AsyncGenerator<Buffer> {
  let done = 0;
  for await (const chunk of chunks) {
    report((done += chunk.length));
    yield chunk;
  }
}
