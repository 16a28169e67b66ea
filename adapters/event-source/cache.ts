// Tells functions with `cachedReads` what their reads would find. docs/architecture.md has the rules.
import type { KubeObject } from '../kubernetes/objects.ts';
import { isCacheable, placeOf } from '../reconciler/cached-reads.ts';
import { asHeld } from '../reconciler/ownership.ts';
import { type Found, keyOf, type Lookup, type Read, readKey } from '../reconciler/wire.ts';
import { Recent } from '../runtime/recent.ts';
import { dependencyOf } from './dependencies.ts';
import { isReached } from './floors.ts';
import { Members } from './members.ts';
import type { Roster } from './roster.ts';
import type { Change, Store } from './store.ts';
import type { Target } from './target.ts';

const MAX_BYTES = 8 * 2 ** 20;
const MAX_IDLE_MS = 120_000;
const MAX_LOOKED_UP = 100;
/** These two keep an event far below the 64 KiB that every broker forwards. */
const MAX_OFFERED_READS = 48;
const MAX_OFFERED_CHARACTERS = 16_000;

export class Cache {
  readonly #objects = new Recent(MAX_BYTES, MAX_IDLE_MS);
  readonly #members = new Map<Store, Members>();

  /** `url` is where `lookUp` is served. */
  constructor(readonly url: string) {}

  /** Holds the object for a while, if a reconcile is likely to read it or has. */
  saw({ view, collection }: Store, object: KubeObject, isWanted: boolean): void {
    const { metadata } = object;
    const key = placeOf(view, keyOf(metadata));
    if (!isCacheable(view) || !(isWanted || this.#objects.has(key)) || !collection.versionOf(metadata)) return;
    if (!this.#objects.has(key, metadata.resourceVersion))
      this.#objects.set(key, metadata.resourceVersion, asHeld(object));
  }

  changed({ store, cause }: Change): void {
    if (!store.collection.versionOf(cause)) this.#objects.delete(placeOf(store.view, keyOf(cause)));
  }

  /** For the reads of the target's last reconcile. */
  offer(roster: Roster, target: Target): Record<string, Found> {
    const offered: Record<string, Found> = {};
    let room = MAX_OFFERED_CHARACTERS;
    for (const read of target.reads.slice(0, MAX_OFFERED_READS)) {
      const [key, found] = [readKey(read), this.#find(roster, target, read)];
      const size = found === undefined ? Infinity : key.length + JSON.stringify(found).length;
      if (found === undefined || size > room) continue;
      offered[key] = found;
      room -= size;
    }
    return offered;
  }

  /** A `LookedUp` as JSON, or nothing if the function is to ask the API server. */
  async lookUp(roster: Roster, target: Target, { read, notOlderThan }: Lookup): Promise<string | undefined> {
    const store = roster.viewNamed(read.view);
    if (!store || (notOlderThan && !(await roster.watches.of(store)?.reach(Number(notOlderThan))))) return undefined;
    const found = this.#find(roster, target, read);
    if (found === undefined) return undefined;
    const objects = Object.entries(found ?? {}).flatMap(
      ([key, version]) => this.#objects.get(placeOf(store.view, key), version) ?? [],
    );
    return `{"found":${JSON.stringify(found)},"objects":[${objects.join()}]}`;
  }

  #find(roster: Roster, { floors }: Target, read: Read): Found | undefined {
    const store = roster.viewNamed(read.view);
    const verb = read.name === undefined ? 'list' : 'get';
    if (!store || !isCacheable(store.view) || (store.view.only ?? verb) !== verb) return undefined;
    if (floors.some((floor) => floor.collection === store.collection && !isReached(floor))) return undefined;
    const watch = roster.watches.of(store);
    if (watch?.state === 'missing' && !roster.watches.isDefined(store.view)) return null;
    if (!watch?.isCurrent) return undefined;

    const members = this.#members.get(store) ?? new Members(store);
    this.#members.set(store, members);
    const found: [string, string][] = [];
    for (const ref of members.of(dependencyOf(store, read)))
      if (found.push([keyOf(ref), store.collection.versionOf(ref)?.resourceVersion ?? '']) > MAX_LOOKED_UP)
        return undefined;
    return Object.fromEntries(found);
  }
}
