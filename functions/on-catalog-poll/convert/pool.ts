import { once } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import type { Batch } from './batches.ts';
import type { Converted, Refused } from './worker.ts';

/** Each thread costs memory, and a pod's CPU limit is usually far below the node's count of cores. */
export const THREADS = Math.min(availableParallelism(), 2);
const IDLE_MS = 2000;

interface Task {
  readonly batch: Batch;
  resolve(result: Converted | Refused): void;
  reject(error: unknown): void;
}

/** Threads that exist only while there is work. Tasks run in turn, so a small catalog does not wait for a large one. */
export class Pool {
  readonly #queue: Task[] = [];
  readonly #idle = new Map<Worker, NodeJS.Timeout>();
  #busy = 0;

  convert(batch: Batch): Promise<Converted | Refused> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ batch, resolve, reject });
      if (this.#busy < THREADS) void this.#work();
    });
  }

  warmUp(): void {
    while (this.#busy + this.#idle.size < THREADS) this.#rest(startWorker());
  }

  async #work(): Promise<void> {
    this.#busy++;
    for (let task = this.#queue.shift(); task !== undefined; task = this.#queue.shift()) {
      try {
        const worker = this.#take();
        worker.postMessage(task.batch, [task.batch.bytes.buffer]);
        const [result] = (await once(worker, 'message')) as [Converted | Refused];
        this.#rest(worker);
        task.resolve(result);
      } catch (error) {
        task.reject(error);
      }
    }
    this.#busy--;
  }

  #take(): Worker {
    const [worker = startWorker()] = this.#idle.keys();
    clearTimeout(this.#idle.get(worker));
    this.#idle.delete(worker);
    worker.ref();
    return worker;
  }

  #rest(worker: Worker): void {
    const retire = (): void => {
      this.#idle.delete(worker);
      void worker.terminate();
    };
    // A thread that fails to start reports it to no task. The next task starts another, and hears why.
    if (worker.listenerCount('error') === 0) worker.on('error', () => this.#idle.delete(worker));
    worker.unref();
    this.#idle.set(worker, setTimeout(retire, IDLE_MS).unref());
  }
}

function startWorker(): Worker {
  const resourceLimits = { maxYoungGenerationSizeMb: 12, maxOldGenerationSizeMb: 512 };
  if (!import.meta.url.endsWith('.ts')) {
    return new Worker(new URL('catalog-worker.js', import.meta.url), { resourceLimits });
  }
  // Run from source, a thread does not inherit the TypeScript loader.
  const loader = JSON.stringify(createRequire(import.meta.url).resolve('tsx/cjs'));
  const source = JSON.stringify(fileURLToPath(new URL('worker.ts', import.meta.url)));
  return new Worker(`require(${loader}); require(${source});`, { eval: true, execArgv: [], resourceLimits });
}
