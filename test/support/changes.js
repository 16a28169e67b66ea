import { EventEmitter, once } from 'node:events';
import { view } from '../../adapters/reconciler/view.ts';
import { PATIENCE_MS } from './wait.js';

/** In case a watch has ended, or the check reads more than the one object. */
const RECHECK_MS = 2000;

/** Waits by watching. Dozens of cases that poll at once cost the API server more than what they test. */
export class Changes {
  #events = new EventEmitter().setMaxListeners(0);
  #watched = new Set();
  #closing = new AbortController();

  constructor(cluster) {
    this.cluster = cluster;
  }

  /** Like `eventually`, but runs `check` again when `object` changes, or with `kind: 'Event'` one about that name. */
  async until({ apiVersion, kind, metadata: { name } }, check) {
    if (!this.#watched.has(kind)) void this.#watch(apiVersion, kind);
    // Cases that run together share the CPU, so each takes about as long as all of them.
    const deadline = Date.now() + 2 * PATIENCE_MS;
    for (;;) {
      const over = new AbortController();
      const timer = setTimeout(() => over.abort(), RECHECK_MS);
      const changed = once(this.#events, `${kind}/${name}`, over).catch(() => undefined);
      try {
        const value = await check();
        if (value === false) throw new Error(`this never held of ${kind} ${name}: ${check}`);
        return value;
      } catch (error) {
        if (Date.now() > deadline) throw error;
        await changed;
      } finally {
        clearTimeout(timer);
        over.abort();
      }
    }
  }

  async #watch(apiVersion, kind) {
    this.#watched.add(kind);
    const address = { apiVersion, resource: view({ apiVersion, kind }).resource };
    try {
      for await (const { object } of this.cluster.api.watch(address, 600, { signal: this.#closing.signal })) {
        this.#events.emit(`${kind}/${(object.involvedObject ?? object.metadata).name}`);
      }
    } catch {
      // The next wait starts another.
    }
    this.#watched.delete(kind);
  }

  close() {
    this.#closing.abort();
  }
}
