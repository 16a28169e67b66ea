import { HttpError, networkError } from './errors.ts';

interface Resource {
  destroy(): unknown;
  on(event: 'error', listener: () => void): unknown;
}

/** Owns the sockets of one exchange, and closes them on a failure, a stall or the caller's signal. */
export class Watchdog {
  readonly #idleTimeoutMs: number;
  readonly #signal: AbortSignal | undefined;
  readonly #resources: Resource[] = [];
  #interrupt: ((error: Error) => void) | undefined;

  constructor(idleTimeoutMs: number, signal: AbortSignal | undefined) {
    signal?.throwIfAborted();
    this.#idleTimeoutMs = idleTimeoutMs;
    this.#signal = signal;
    signal?.addEventListener('abort', this.close);
  }

  own<T extends Resource>(resource: T): T {
    // An error while nothing waits shows up in the next wait, and must not crash the process before that.
    resource.on('error', () => undefined);
    this.#resources.push(resource);
    return resource;
  }

  /** Waits for `peer`. Fails with the signal's reason, or with an HttpError. */
  async wait<T>(peer: string, work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    try {
      const result = await new Promise<T>((resolve, reject) => {
        this.#interrupt = reject;
        timer = setTimeout(() => reject(this.#stalled(peer)), this.#idleTimeoutMs);
        work.then(resolve, reject);
      });
      this.#signal?.throwIfAborted();
      return result;
    } catch (error) {
      this.close();
      this.#signal?.throwIfAborted();
      throw networkError(peer, error);
    } finally {
      this.#interrupt = undefined;
      clearTimeout(timer);
    }
  }

  readonly close = (): void => {
    this.#signal?.removeEventListener('abort', this.close);
    this.#interrupt?.(new Error('closed'));
    for (const resource of this.#resources.splice(0)) resource.destroy();
  };

  #stalled(peer: string): HttpError {
    return new HttpError('IdleTimeout', `${peer} sent nothing for ${this.#idleTimeoutMs / 1000} s`, {
      transient: true,
    });
  }
}
