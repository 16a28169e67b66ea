/** How a pass ended. Make one with `done`, `waiting`, `blocked` or `failed`. */
export interface Outcome extends OutcomeOptions {
  readonly state: 'done' | 'waiting' | 'blocked' | 'failed';
  readonly reason?: string;
  readonly message?: string;
}

export interface OutcomeOptions {
  /** For the clock, and for what cannot be watched. Never for an object that the pass read: that wakes it anyway. */
  readonly requeueAfterSeconds?: number;
  /** The type of the Kubernetes Event that reports the outcome on the target. */
  readonly event?: 'Normal' | 'Warning' | 'none';
}

/** Nothing is left to do until something that the pass read changes. */
export function done(options: Pick<Outcome, 'reason' | 'message' | 'requeueAfterSeconds'> = {}): Outcome {
  return { state: 'done', ...options };
}

/** The target will go on by itself once something that the pass read changes. */
export function waiting(reason: string, message: string, options: OutcomeOptions = {}): Outcome {
  return { state: 'waiting', reason, message, event: 'Normal', ...options };
}

/** Only an edit can help. */
export function blocked(reason: string, message: string, options: OutcomeOptions = {}): Outcome {
  return { state: 'blocked', reason, message, event: 'Warning', ...options };
}

/** Trying again may help, and the event source will, with backoff. Throwing has the same effect. */
export function failed(reason: string, message: string, options: Pick<OutcomeOptions, 'event'> = {}): Outcome {
  return { state: 'failed', reason, message, event: 'Warning', ...options };
}
