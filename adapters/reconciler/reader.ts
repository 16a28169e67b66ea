import { isDeepStrictEqual } from 'node:util';
import { ApiError, hasStatus } from '../kubernetes/api-error.ts';
import { type Address, isPossibleName, type KubeObject } from '../kubernetes/objects.ts';
import { type CachedReads, isCacheable, isEnoughFor, type Known, stateOf } from './cached-reads.ts';
import { asWatchedFor } from './function.ts';
import type { Session } from './session.ts';
import { project } from './shape.ts';
import { checkView } from './slips.ts';
import { admits, needsMetadataOnly, type Resource, type View } from './view.ts';
import { type Read, type Ref, subjectOf, type WriteVerb } from './wire.ts';

/** Reads through views. If `watched`, each goes into the read set before it is made, and unless `isLive` may be cached. */
export class Reader {
  constructor(
    readonly session: Session,
    readonly watched: boolean,
    readonly isLive = !watched,
  ) {}

  async get<T extends Resource>(view: View<T>, ref: Ref): Promise<T | undefined> {
    this.permit(view, 'get');
    const address = this.session.locate(view, ref);
    if (!isPossible(address)) return undefined;
    const cached = await this.cached(view, address);
    const whole = cached === undefined ? await this.fetch(view, address, needsMetadataOnly(view)) : cached;
    return whole && this.#admits(view, whole) ? this.session.show(view, whole) : undefined;
  }

  /** The object at `address`, live, whether or not the view admits it. */
  async fetch(view: View, address: Address, metadataOnly = false): Promise<KubeObject | undefined> {
    const read = readOf(view, address);
    this.note(read);
    try {
      const whole = await this.session.runtime.api.get(address, { ...this.session.optionsFor(view), metadataOnly });
      this.#found(view, whole);
      this.session.noteVersion(view, whole.metadata.resourceVersion);
      this.session.cache?.learn(view, whole.metadata, whole);
      this.session.cache?.prove(stateOf(view, whole.metadata, whole.metadata.resourceVersion));
      return whole;
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      this.note({ ...read, missing: error.isKindMissing ? 'kind' : 'object' });
      this.session.cache?.learn(view, { name: '', ...address }, null);
      if (error.isKindMissing) await this.checkMissing(view);
      return undefined;
    }
  }

  /** The object at `address`, if that takes no request. One that is outside the view may count as missing. */
  async cached(view: View, address: Address): Promise<Known> {
    const cache = this.cacheFor(view);
    if (!cache) return undefined;
    const [read, ref] = [readOf(view, address), { name: '', ...address }];
    this.note(read);
    const { known, isOwn, isKindMissing } = await cache.get(view, ref, read);
    if (known === undefined || (known && !isEnoughFor(view, known))) return undefined;
    if (known) this.#found(view, known);
    else this.note({ ...read, missing: isKindMissing ? 'kind' : 'object' });
    if (isOwn || view.mayLag) return known;
    const holds = async (): Promise<boolean> => {
      const live = await this.fetch(view, address, needsMetadataOnly(view));
      return this.looksSame(view, known ? [known] : [], live ? [live] : []);
    };
    const state = stateOf(view, ref, known?.metadata.resourceVersion);
    cache.doubt(read, { state, what: subjectOf({ ...ref, kind: view.kind }), holds });
    return known;
  }

  /**
   * Throws a Conflict unless every cached read so far still holds, in the order that they were made.
   * `guarded` is a state that the write which follows checks by itself.
   */
  async confirm(guarded?: string): Promise<void> {
    const { cache, refusals } = this.session;
    for (const [key, doubt] of cache?.doubts ?? []) {
      if (guarded !== undefined && doubt.state === guarded) continue;
      if (await doubt.holds()) {
        cache?.doubts.delete(key);
        continue;
      }
      const conflict = new ApiError(409, {
        reason: 'Conflict',
        message: `${doubt.what} has changed since it was read`,
      });
      // It stays in doubt, so code that catches this gets no further with the next delete.
      refusals.set('confirm', conflict);
      throw conflict;
    }
  }

  cacheFor(view: View): CachedReads | undefined {
    return !this.isLive && isCacheable(view) ? this.session.cache : undefined;
  }

  looksSame(view: View, ...lists: readonly (readonly KubeObject[])[]): boolean {
    const [one, other] = lists.map((wholes) =>
      wholes
        .filter((whole) => this.#admits(view, whole))
        .map((whole) => [whole.metadata.uid, whole.metadata.deletionTimestamp, project(view.fields, whole, false)]),
    );
    return isDeepStrictEqual(one, other);
  }

  #admits(view: View, whole: KubeObject): boolean {
    return admits(asWatchedFor(this.session.fn, view), whole);
  }

  #found({ kind }: View, { metadata }: KubeObject): void {
    this.session.uids.set(subjectOf({ ...metadata, kind }), metadata.uid);
  }

  /** The server has no such kind. Throws if that is the view's fault. */
  async checkMissing(view: View): Promise<void> {
    if (!view.undeclared) await checkView(this.session.runtime.api, view);
  }

  note(read: Read): void {
    if (this.watched) this.session.noteRead(read);
  }

  /** Holds a function to its declarations, so that it cannot work on a laptop and then hang or be refused deployed. */
  permit(view: View, verb: WriteVerb | 'get' | 'list' | 'watch' | 'review'): void {
    const { name, views, writes = [], unwatched = [] } = this.session.fn;
    const isRead = verb === 'get' || verb === 'list';
    const grants: readonly (readonly [View, ...string[]])[] = this.watched ? writes : unwatched;
    const isGranted = grants.some(([granted, ...verbs]) => granted === view && verbs.includes(verb));
    if (
      isGranted ||
      (isRead && views.includes(view) && (view.only ?? verb) === verb) ||
      (view.undeclared && !this.watched)
    )
      return;
    if (isRead && view.only)
      throw new Error(`${name} may not ${verb} through the view ${view.name}: it is for ${view.only} only`);
    const list = this.watched ? (isRead ? 'reads' : 'writes') : 'unwatched';
    throw new Error(`${name} may not ${verb} through the view ${view.name}: declare it under "${list}"`);
  }
}

export function readOf({ name: view, apiVersion, kind }: View, { namespace, name }: Address): Read {
  return { view, apiVersion, kind, namespace, name };
}

/** A name that no object can have needs no request, and no watch. */
export function isPossible(address: Address | undefined): address is Address {
  return address !== undefined && [address.namespace, address.name].every((part) => isPossibleName(part ?? 'any'));
}
