import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Api, CallOptions } from '../kubernetes/api.ts';
import { ApiError, hasStatus } from '../kubernetes/api-error.ts';
import { type Address, type KubeObject, labelSelector } from '../kubernetes/objects.ts';
import { asWatched, isSecret } from '../reconciler/secrets.ts';
import { fieldSelector, needsMetadataOnly, selectedLabels, type View } from '../reconciler/view.ts';
import { CATCH_UP_MS } from '../reconciler/wire.ts';
import { messageOf } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import { backoffMs, type Timing } from './backoff.ts';
import { Collection } from './collection.ts';
import type { Store } from './store.ts';

/** A watch that ends sooner than this did not really work, and the next one waits its turn. */
const HEALTHY_AFTER_MS = 1000;
/** A dead connection shows only when the server fails to close it, and a deleted CRD's objects last five minutes. */
const DEFINITION_WATCH_SHARE = 0.1;

/** The server sends a bookmark two seconds before it ends a watch. */
const HURRIED_SECONDS = 3;
const CATCH_UP_POLL_MS = 25;

/** The server sends a bookmark each minute, so a watch that is silent for longer may be stuck. */
export const MAX_LAG_MS = 90_000;

export interface WatchContext {
  readonly api: Api;
  readonly log: Log;
  readonly timing: Timing;
  isDefined(address: Address): boolean;
  countList(address: Address): void;
}

/** Lists one collection and then follows it, for ever, on behalf of every view of it. */
export class Watch {
  readonly collection = new Collection<Store>();
  state: 'listing' | 'watching' | 'missing' | 'failing' | 'stopped' = 'listing';
  lastError?: string;
  readonly #context: WatchContext;
  #interrupt = new AbortController();
  /** Where to resume. Without it the next step is a list. */
  #version?: string;
  #failures = 0;
  #isKnownMissing = false;
  #isWhole = false;
  /** Since the last list or clean end of a connection. The server may send no bookmark before the next change. */
  #heardAt?: number;
  /** Ends this connection, so that the next resumes where it left off. A hurried one has none. */
  #hurry?: AbortController;
  #waiting = 0;

  constructor(
    readonly address: Address,
    context: WatchContext,
  ) {
    this.#context = { ...context, log: context.log.with({ resource: address.resource, namespace: address.namespace }) };
  }

  async run(): Promise<void> {
    while (this.state !== 'stopped') {
      const { signal } = (this.#interrupt = new AbortController());
      await this.#step(signal)
        .catch((error: unknown) => (signal.aborted ? undefined : this.#recover(error, signal)))
        .catch(() => undefined);
      if (signal.aborted) this.#version = undefined;
    }
  }

  /** Whether the collection is as the server has it, for all that we can tell. */
  get isCurrent(): boolean {
    const isSilent = this.#heardAt !== undefined && performance.now() - this.#heardAt > MAX_LAG_MS;
    return this.state === 'watching' && this.#version !== undefined && !isSilent;
  }

  /** Resolves with whether every change up to `version` has been seen in time. */
  async reach(version: number): Promise<boolean> {
    const deadline = performance.now() + CATCH_UP_MS;
    const isBehind = (): boolean => !(this.collection.version >= version);
    this.#waiting++;
    while (isBehind() && this.state === 'watching' && performance.now() < deadline) {
      this.#hurry?.abort();
      await sleep(CATCH_UP_POLL_MS);
    }
    this.#waiting--;
    return !isBehind();
  }

  /** Drops whatever is under way, and lists as if for the first time. */
  restart(): void {
    this.collection.version = NaN;
    this.#failures = 0;
    this.#interrupt.abort();
  }

  /** From now on, whole objects come even if no view sees more than their metadata. */
  followWhole(): void {
    if (this.#isMetadataOnly && !isSecret(this.address)) this.restart();
    this.#isWhole = true;
  }

  get #isMetadataOnly(): boolean {
    if (isSecret(this.address)) return true;
    return !this.#isWhole && this.collection.stores.every(({ view }) => needsMetadataOnly(view));
  }

  stop(): void {
    this.state = 'stopped';
    this.#interrupt.abort();
  }

  get #isOfDefinitions(): boolean {
    return this.address.resource === 'customresourcedefinitions';
  }

  async #step(signal: AbortSignal): Promise<void> {
    this.#version ??= await this.#list(signal);
    signal.throwIfAborted();
    const began = Date.now();
    const isHurried = this.#waiting > 0;
    this.#hurry = isHurried ? undefined : new AbortController();
    // Were a hurried connection to fail for its silence, a slow server would get a relist on top.
    const cut = this.#hurry?.signal ?? AbortSignal.timeout(2 * HURRIED_SECONDS * 1000);
    try {
      await this.#follow(AbortSignal.any([signal, cut]), isHurried);
    } catch (error) {
      if (!cut.aborted) throw error;
    } finally {
      if (Date.now() - began >= HEALTHY_AFTER_MS) this.#failures = 0;
    }
    if (Date.now() - began < HEALTHY_AFTER_MS && !cut.aborted) await this.#pause(signal);
  }

  async #list(signal: AbortSignal): Promise<string> {
    // Definitions run to hundreds of kilobytes each.
    const limit = this.#isOfDefinitions ? 25 : 500;
    let version = '';
    this.#context.countList(this.address);
    this.collection.beginList();
    for await (const page of this.#context.api.pages(this.address, this.#options(signal, { limit }))) {
      for (const object of page.items) this.#put(object);
      version = page.resourceVersion;
    }
    this.#isKnownMissing = false;
    this.#heardAt = undefined;
    this.collection.endList(Number(version));
    return version;
  }

  async #follow(signal: AbortSignal, isHurried: boolean): Promise<void> {
    const { api, timing, log } = this.#context;
    const share = this.#isOfDefinitions ? DEFINITION_WATCH_SHARE : 1;
    const seconds = Math.max(1, Math.floor(timing.watchSeconds * share * (1 + Math.random())));
    const options = this.#options(signal, { resourceVersion: this.#version });
    if (this.state === 'failing' || this.state === 'missing') log.info('watching');
    this.state = 'watching';
    for await (const { type, object } of api.watch(this.address, isHurried ? HURRIED_SECONDS : seconds, options)) {
      if (type === 'DELETED') this.collection.delete(object);
      else if (type !== 'BOOKMARK') this.#put(object);
      this.#version = object.metadata.resourceVersion;
      this.collection.version = Number(this.#version);
      this.#heardAt = performance.now();
      if (isHurried && type === 'BOOKMARK') break;
    }
    this.#heardAt = undefined;
  }

  #put(object: KubeObject): void {
    this.collection.put(isSecret(this.address) ? asWatched(object) : object);
  }

  async #recover(error: unknown, signal: AbortSignal): Promise<void> {
    const wasListing = this.#version === undefined;
    // A 429 was refused before anything was missed.
    if (!hasStatus(error, 429)) this.#version = undefined;
    if (hasStatus(error, 404) && wasListing) {
      this.#becomeEmpty();
      if (!this.#context.isDefined(this.address) && !signal.aborted) await once(signal, 'abort');
    } else if (!hasStatus(error, 404, 410)) {
      this.state = 'failing';
      this.lastError = messageOf(error);
      this.#context.log.warn('a watch failed, and will be retried', { error: this.lastError });
    }
    await this.#pause(signal, error instanceof ApiError ? error.retryAfterSeconds : 0);
  }

  #becomeEmpty(): void {
    this.state = 'missing';
    if (this.#isKnownMissing) return;
    this.#isKnownMissing = true;
    this.#context.log.info('a kind is not installed, and counts as empty until it is');
    this.collection.beginList();
    this.collection.endList();
  }

  #pause(signal: AbortSignal, atLeastSeconds = 0): Promise<void> {
    const { backoffBaseMs, unreachableCapMs } = this.#context.timing;
    const delay = backoffMs(++this.#failures, backoffBaseMs, unreachableCapMs);
    return sleep(Math.max(delay, atLeastSeconds * 1000), undefined, { signal });
  }

  /** The server can narrow the stream only as far as every view agrees. */
  #options(signal: AbortSignal, query: CallOptions['query']): CallOptions {
    const agreed = (selectorOf: (view: View) => string | undefined): string | undefined => {
      const [first, ...others] = this.collection.stores.map(({ view }) => selectorOf(view));
      return others.every((selector) => selector === first) ? first : undefined;
    };
    return {
      query: {
        ...query,
        labelSelector: agreed((view) => labelSelector(selectedLabels(view))),
        fieldSelector: agreed(fieldSelector),
      },
      metadataOnly: this.#isMetadataOnly,
      signal,
    };
  }
}
