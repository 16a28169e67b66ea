import type { KubeObject } from '../kubernetes/objects.ts';
import type { TableEntry } from '../reconciler/table.ts';
import {
  type CacheOffer,
  type Hints,
  isSettled,
  type Lookup,
  type Reply,
  subjectOf,
  type TargetKey,
  TYPE_PREFIX,
} from '../reconciler/wire.ts';
import { digestOfViews } from '../reconciler/written.ts';
import { messageOf } from '../runtime/errors.ts';
import { Attempt } from './attempt.ts';
import { backoffMs, type Timing } from './backoff.ts';
import { Breaker } from './breaker.ts';
import type { Cache } from './cache.ts';
import { type Dependency, Dependents, union } from './dependencies.ts';
import { FightMeter } from './fight.ts';
import { floorsAfter } from './floors.ts';
import { type Ending, heardOf } from './heard.ts';
import { type Lane, Queue } from './queue.ts';
import type { Roster } from './roster.ts';
import type { Change, Store, StoreListener } from './store.ts';
import { Target } from './target.ts';
import { Upkeep } from './upkeep.ts';

/** A change that wakes more targets than this is nobody's own, and they go behind the others. */
const WIDE_FAN_OUT = 32;

/** The function's own clock starts later than ours, after a cold start by seconds. */
const DEADLINE_ALLOWANCE = 1.25;

export interface WakeUp {
  readonly id: string;
  readonly type: string;
  readonly subject: string;
  readonly wakes: string;
  readonly data: Hints;
}

export interface DispatchContext {
  readonly timing: Timing;
  /** Rejects if the event was not taken. The reply comes through `receive`. */
  deliver(wakeUp: WakeUp, timeoutMs: number): Promise<void>;
  ended(wakeUp: WakeUp, ending: Ending, tookMs: number, sinceChangeMs?: number): void;
  readonly cache?: Cache;
  slowed(fn: string, subject: string): void;
}

interface Flight {
  readonly target: Target;
  readonly attempt: Attempt;
  readonly wakeUp: WakeUp;
}

/** Decides when each target of one function is woken. Functions share nothing here, so none can hold up another. */
export class Dispatcher implements StoreListener {
  readonly targets = new Map<string, Target>();
  readonly queue = new Queue<Target>();
  readonly flights = new Map<string, Flight>();
  readonly #dependents = new Dependents<Target>();
  readonly #upkeep: Upkeep;
  readonly #breaker: Breaker;
  readonly #cache?: Cache;
  readonly #viewsDigest: string;
  /** The object that is being put concerns a target. */
  #isConcerned = false;
  #state: 'listing' | 'running' | 'stopped' = 'listing';
  #pumping?: NodeJS.Immediate;

  constructor(
    readonly fn: TableEntry,
    readonly roster: Roster,
    readonly context: DispatchContext,
  ) {
    this.#upkeep = new Upkeep(roster);
    this.#breaker = new Breaker(context.timing, () => this.#pumpSoon());
    this.#cache = fn.cachedReads ? context.cache : undefined;
    this.#viewsDigest = digestOfViews(fn.views);
    for (const store of roster.stores) store.listeners.push(this);
  }

  changed(change: Change): void {
    const concerned = this.roster.update(change);
    this.#cache?.changed(change);
    this.#isConcerned ||= concerned.length > 0;
    if (this.#state !== 'running') return;
    for (const { attempt } of this.flights.values()) attempt.saw(change);
    const own = new Set(concerned.map((key) => this.#targetFor(key)));
    const woken = new Set([...own, ...this.#dependents.touchedBy(change)]);
    this.#isConcerned ||= woken.size > 0;
    for (const target of woken) {
      if (target.attempt) {
        if (own.has(target)) target.attempt.saw(change, true);
      } else {
        target.addCauses([change.cause]);
        const lane = own.has(target) || woken.size <= WIDE_FAN_OUT ? 'urgent' : 'background';
        if (!target.isOwnDoing(change.cause)) this.#enqueue(target, lane);
      }
    }
  }

  saw(store: Store, object: KubeObject): void {
    this.#cache?.saw(store, object, this.#isConcerned || this.flights.size > 0);
    this.#isConcerned = false;
    for (const target of this.#upkeep.saw(store, object)) {
      // For one in flight, its reply will tell what it has seen.
      const causes = target.attempt || this.#state !== 'running' ? [] : this.#upkeep.takeChanges(target);
      target.addCauses(causes);
      if (!causes.every((cause) => target.isOwnDoing(cause))) this.#enqueue(target, 'urgent');
    }
  }

  /** What differs has woken its targets already. Those that looked during the gap may have seen what is gone again. */
  listed(store: Store, gapFrom?: number): void {
    const { stores } = this.roster;
    if (this.#state === 'running') {
      const isUnsure = ({ attempt, hasVersions, floors }: Target): boolean =>
        gapFrom === undefined ||
        (!attempt && !hasVersions) ||
        floors.some(({ collection, version }) => collection === store.collection && !(version <= gapFrom));
      for (const { attempt } of this.flights.values()) attempt.sawAllChange(store);
      const held = [...this.roster.targetsIn(store)].map((key) => this.#targetFor(key));
      for (const target of [...this.#dependents.readingFrom(store), ...held])
        if (isUnsure(target)) this.#resync(target);
    } else if (this.#state === 'listing' && stores.every(({ hasListed }) => hasListed)) {
      this.#state = 'running';
      for (const each of stores) for (const key of this.roster.targetsIn(each)) this.#resync(this.#targetFor(key));
    }
  }

  /** Ends the attempt with this id. Any other id is of an attempt that was given up, and what it read is stale. */
  receive(id: string, ending: Ending): void {
    const flight = this.flights.get(id);
    if (!flight) return;
    const { target, attempt, wakeUp } = flight;
    this.flights.delete(id);
    this.queue.done(target);
    target.attempt = undefined;
    target.clearTimer();
    target.heard = heardOf(ending, target.heard);
    if ('lost' in ending) this.#afterLoss(target, attempt);
    else this.#afterReply(target, attempt, ending.reply);
    const now = performance.now();
    this.context.ended(wakeUp, ending, now - attempt.sentAt, attempt.changedAt && now - attempt.changedAt);
    this.#pumpSoon();
  }

  /** `undefined` for a ticket of no attempt in flight, too. */
  lookUp(lookup: Lookup): Promise<string | undefined> | undefined {
    for (const { attempt, target } of this.flights.values())
      if (attempt.ticket === lookup.ticket) return this.#cache?.lookUp(this.roster, target, lookup);
    return undefined;
  }

  /** Wakes a target that nothing has changed for, whether or not it exists. */
  wake(key: TargetKey): void {
    const target = this.#targetFor(key);
    if (!target.attempt) this.#enqueue(target, 'urgent');
  }

  dependenciesOf(target: Target): readonly Dependency[] {
    return this.#dependents.of(target);
  }

  /** Drops an idle target, unless it exists or something names it. */
  forgetIfUnknown(key: TargetKey): void {
    const target = this.targets.get(subjectOf(key));
    if (!target || this.roster.has(key) || this.queue.has(target)) return;
    target.clearTimer();
    this.#dependents.set(target, []);
    this.#upkeep.forget(target);
    this.targets.delete(target.subject);
  }

  stop(): void {
    this.#state = 'stopped';
    clearImmediate(this.#pumping);
    this.flights.clear();
    this.#breaker.reset();
    for (const target of this.targets.values()) target.clearTimer();
  }

  #afterReply(target: Target, attempt: Attempt, reply: Reply): void {
    const { timing } = this.context;
    const mustRetry = reply.outcome === 'failed' || reply.reads.some((read) => this.roster.wasTooEarly(read));
    const read = reply.reads.flatMap((each) => this.roster.dependenciesOf(each));
    // A reconcile that failed may have stopped short of what the target really waits on.
    this.#dependents.set(target, mustRetry ? union(this.#dependents.of(target), read) : read);
    this.#upkeep.replied(target, reply, mustRetry);
    if (reply.writes.length > 0)
      (target.fight ??= new FightMeter(timing.fightPaceMs)).note(reply.writes, performance.now());
    if (mustRetry) target.fail(attempt, reply.writes);
    else target.succeed();
    this.#breaker.reset();
    target.noteSeen(reply, floorsAfter(target.floors, reply, this.roster), this.#cache !== undefined);
    target.noteTimer(attempt, reply);

    const missed = attempt.missed(this.#dependents.of(target));
    const causes = [...missed.causes, ...this.#upkeep.takeChanges(target)];
    target.addCauses(causes);
    if (causes.some((cause) => !target.isOwnDoing(cause))) this.#enqueue(target, 'urgent');
    else if (missed.isUnsure) this.#enqueue(target, 'background');
    else if (mustRetry) this.#retry(target, timing.failedCapMs, reply.requeueAfterSeconds);
    else this.#rest(target, reply);
  }

  /** With no reply, the reconcile's own writes cannot be told from real changes, so none of them cuts the backoff short. */
  #afterLoss(target: Target, attempt: Attempt): void {
    target.fail(attempt);
    target.doubtWrites();
    this.#breaker.lost(target.subject);
    target.addCauses(attempt.missed(this.#dependents.of(target)).causes);
    this.#retry(target, this.context.timing.unreachableCapMs);
  }

  #retry(target: Target, capMs: number, requeueAfterSeconds = Infinity): void {
    const { backoffBaseMs } = this.context.timing;
    const delay = backoffMs(target.failures, backoffBaseMs, Math.min(capMs, Math.max(1, requeueAfterSeconds) * 1000));
    target.setTimer(delay, () => this.#enqueue(target, 'background'));
  }

  #rest(target: Target, reply: Reply): void {
    target.occasion = 'resync';
    if (reply.requeueAfterSeconds !== undefined) {
      const seconds = target.timerSeconds(reply.requeueAfterSeconds, reply.maxRequeueSeconds);
      target.setTimer(Math.max(seconds * 1000, this.context.timing.backoffBaseMs), () => {
        target.occasion = 'timer';
        this.#enqueue(target, 'background');
      });
    } else if (isSettled(reply)) {
      this.forgetIfUnknown(target.key);
    }
  }

  #resync(target: Target): void {
    if (target.attempt) target.attempt.resyncAfter();
    else this.#enqueue(target, 'background');
  }

  #enqueue(target: Target, lane: Lane): void {
    const delay = target.fight?.delayMs(performance.now()) ?? 0;
    if (delay > 0 && !this.queue.has(target)) {
      if (!target.isSlowed) this.context.slowed(this.fn.name, target.subject);
      target.isSlowed = true;
      target.setTimer(delay, () => this.#admit(target, lane));
    } else {
      if (target.fight?.isCalm(performance.now())) target.isSlowed = false;
      this.#admit(target, lane);
    }
  }

  #admit(target: Target, lane: Lane): void {
    target.clearTimer();
    this.queue.add(target, lane);
    this.#pumpSoon();
  }

  /** Not at once, so that the changes in one network read become one event. */
  #pumpSoon(): void {
    this.#pumping ??= setImmediate(() => {
      this.#pumping = undefined;
      for (let target; this.#breaker.allows && (target = this.queue.take());) this.#send(target);
    });
  }

  #send(target: Target): void {
    const { subject, occasion } = target;
    const attempt = new Attempt(target.changedAt, target.takeCauses());
    const { id, causes } = attempt;
    const [first] = causes;
    const type = TYPE_PREFIX + (first ? `${first.kind.toLowerCase()}.${first.change}` : occasion);
    const data = { causes, namedIn: this.roster.namedIn(target.key), cache: this.#offer(target, attempt) };
    const wakeUp = { id, type, subject, wakes: this.fn.name, data };
    const timeoutMs = this.fn.deadlineSeconds * DEADLINE_ALLOWANCE * 1000;
    this.#breaker.sent(subject);
    target.attempt = attempt;
    this.flights.set(id, { target, attempt, wakeUp });
    target.setTimer(timeoutMs, () => this.receive(id, { lost: `no reply within ${timeoutMs / 1000} s` }));
    this.context.deliver(wakeUp, timeoutMs).catch((error: unknown) => this.receive(id, { lost: messageOf(error) }));
  }

  #offer(target: Target, { ticket }: Attempt): CacheOffer | undefined {
    if (!this.#cache || target.mustReadLive) return undefined;
    return { url: this.#cache.url, ticket, views: this.#viewsDigest, found: this.#cache.offer(this.roster, target) };
  }

  #targetFor(key: TargetKey): Target {
    const target = this.targets.get(subjectOf(key)) ?? new Target(key);
    this.targets.set(target.subject, target);
    return target;
  }
}
