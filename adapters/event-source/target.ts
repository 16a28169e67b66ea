import { type Cause, subjectOf, type TargetKey, type Write } from '../reconciler/wire.ts';
import type { Attempt } from './attempt.ts';
import { mergeCauses } from './causes.ts';
import type { FightMeter } from './fight.ts';
import type { Heard } from './heard.ts';

const MAX_OWN_WRITES = 1000;
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** What the event source knows of one target of one function. It is idle, queued, asleep on a timer, or in flight. */
export class Target {
  readonly subject: string;
  /** For the next event. */
  causes: readonly Cause[] = [];
  /** The next event's type if it has no causes. */
  occasion: 'resync' | 'timer' = 'resync';
  attempt?: Attempt;
  heard?: Heard;
  /** In a row. */
  failures = 0;
  fight?: FightMeter;
  isSlowed = false;
  #ownWrites: readonly Write[] = [];
  #timer?: NodeJS.Timeout;

  constructor(readonly key: TargetKey) {
    this.subject = subjectOf(key);
  }

  addCauses(causes: readonly Cause[]): void {
    this.causes = mergeCauses(this.causes, causes);
  }

  /** The watch may report a pass's writes long after its reply, so those of earlier failures are kept too. */
  fail(attempt: Attempt, writes: readonly Write[] = []): void {
    this.failures++;
    this.causes = mergeCauses(attempt.causes, this.causes);
    this.#ownWrites = [...this.#ownWrites, ...writes].slice(-MAX_OWN_WRITES);
  }

  succeed(): void {
    this.failures = 0;
    this.#ownWrites = [];
  }

  /** Whether a failed pass of this target made the change. Deletes are not always answered with a version. */
  isOwnDoing(cause: Cause): boolean {
    const isDeletion = cause.change === 'deleted' || cause.change === 'deleting';
    return this.#ownWrites.some(
      (write) =>
        subjectOf(write) === subjectOf(cause) &&
        (write.resourceVersion === cause.resourceVersion || (write.verb === 'delete' && isDeletion)),
    );
  }

  /** A target has one timer: its deadline, its backoff, or the time that it asked for. */
  setTimer(delayMs: number, action: () => void): void {
    this.clearTimer();
    this.#timer = setTimeout(action, Math.min(delayMs, MAX_TIMEOUT_MS));
  }

  clearTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
