import { setTimeout as sleep } from 'node:timers/promises';
import type { Endpoint } from './endpoint.ts';
import { asRegistryError, RegistryError } from './errors.ts';

interface Patience {
  readonly attempts: number;
  readonly retryDelayMs: number;
}

/** Past this, the wait is the caller's: a function should answer, and be woken later. */
const MAX_WAIT_MS = 10_000;

/** The places that may have an image, with the one way of trying them: each in turn, and all again after a pause. */
export class Remote {
  #endpoints: readonly Endpoint[];

  constructor(
    endpoints: readonly Endpoint[],
    readonly patience: Patience,
  ) {
    this.#endpoints = endpoints;
  }

  async ask<T>(work: (endpoint: Endpoint) => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#askEach(work);
      } catch (error) {
        await this.pause(error, attempt, signal);
      }
    }
  }

  /** Waits until the next attempt, or throws if there is to be none. */
  async pause(error: unknown, attempt: number, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const failure = asRegistryError(error);
    const backoff = this.patience.retryDelayMs * 2 ** (attempt - 1) * (1 + Math.random() / 4);
    const wait = Math.max(Math.min(backoff, MAX_WAIT_MS), (failure.retryAfterSeconds ?? 0) * 1000);
    if (!failure.transient || attempt >= this.patience.attempts || wait > MAX_WAIT_MS) throw failure;
    await sleep(wait, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }

  async #askEach<T>(work: (endpoint: Endpoint) => Promise<T>): Promise<T> {
    const failures: RegistryError[] = [];
    for (const endpoint of this.#endpoints) {
      try {
        const result = await work(endpoint);
        // Whoever had the manifest most likely has the layers, and a dead mirror should cost one wait only.
        this.#endpoints = [endpoint, ...this.#endpoints.filter((other) => other !== endpoint)];
        return result;
      } catch (error) {
        failures.push(asRegistryError(error));
      }
    }
    throw combined(failures);
  }
}

/** Names every failure, and takes its code from the last one in which a registry answered. */
function combined(failures: readonly RegistryError[]): RegistryError {
  const chief = failures.reduce((best, next) => (next.status !== undefined || best.status === undefined ? next : best));
  return new RegistryError(chief.code, failures.map(({ message }) => message).join('; '), {
    status: chief.status,
    retryAfterSeconds: chief.retryAfterSeconds,
    retryable: failures.some((failure) => failure.retryable),
    transient: failures.some((failure) => failure.transient),
  });
}
