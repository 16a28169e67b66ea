// One reconcile's reads under `cachedReads`. docs/architecture.md has the rules.
import { Agent, type IncomingMessage, request } from 'node:http';
import type { Address, KubeObject } from '../kubernetes/objects.ts';
import { textOf } from '../kubernetes/transport.ts';
import { Recent } from '../runtime/recent.ts';
import { asWatchedFor, type ReflexFunction } from './function.ts';
import { asHeld } from './ownership.ts';
import { isSecret } from './secrets.ts';
import { shapeAt } from './shape.ts';
import { needsMetadataOnly, type View } from './view.ts';
import {
  type CacheOffer,
  CATCH_UP_MS,
  type Found,
  keyOf,
  type LookedUp,
  type Lookup,
  type Read,
  readKey,
  type Ref,
} from './wire.ts';
import { digestOfViews } from './written.ts';

const LOOKUP_MS = 2000;
/** For so long an event source that did not answer is not asked again. */
const SHUNNED_MS = 30_000;

const agent = new Agent({ keepAlive: true });
const viewsDigests = new WeakMap<ReflexFunction, string>();
const shunned = { url: '', until: 0 };

/** The objects that the reconciles of one process have had. One is used only if the event source names its version. */
export function newCopies(): Recent {
  return new Recent(2 * 2 ** 20, 600_000);
}

/** Nothing, unless the event source sees the cluster through the function's own views. */
export function cachedReadsFor(fn: ReflexFunction, offer?: CacheOffer, copies?: Recent): CachedReads | undefined {
  if (!fn.cachedReads || !offer || !copies) return undefined;
  if (!viewsDigests.has(fn)) viewsDigests.set(fn, digestOfViews(fn.views.map((view) => asWatchedFor(fn, view))));
  return offer.views === viewsDigests.get(fn) ? new CachedReads(offer, copies) : undefined;
}

export function isCacheable(view: View): boolean {
  return (
    !isSecret(view) && !view.exactNumbers && !view.undeclared && !shapeAt(view.fields, ['metadata', 'managedFields'])
  );
}

/** `null` if the object does not exist, and `undefined` if only the API server can tell. */
export type Known = KubeObject | null | undefined;

/** A cached read that nothing has borne out yet. */
export interface Doubt {
  /** For a read of one object, its `stateOf`. */
  readonly state?: string;
  readonly what: string;
  holds(): Promise<boolean>;
}

export class CachedReads {
  readonly doubts = new Map<string, Doubt>();
  /** By kind and then by key: what this reconcile has from the API server itself. It goes before the cache. */
  readonly #own = new Map<string, Map<string, Known>>();
  readonly #found: Map<string, Found>;
  /** Those of this reconcile's lookups, which `copies` might not keep for long enough. */
  readonly #brought = new Map<string, KubeObject>();

  constructor(
    readonly offer: CacheOffer,
    readonly copies: Recent,
  ) {
    this.#found = new Map(Object.entries(offer.found));
  }

  own(kind: Address): ReadonlyMap<string, Known> {
    return this.#own.get(kindOf(kind)) ?? new Map();
  }

  learn(view: View, ref: Ref, object: Known): void {
    const isKept = isCacheable(view);
    const own = this.#own.get(kindOf(view)) ?? new Map<string, Known>();
    this.#own.set(kindOf(view), own.set(keyOf(ref), isKept ? object : undefined));
    if (object && isKept) this.#keep(view, object);
  }

  /** The first reading is what the reconcile has acted on. */
  doubt(read: Read, doubt: Doubt): void {
    if (!this.doubts.has(readKey(read))) this.doubts.set(readKey(read), doubt);
  }

  /** The API server has shown that an object was in this state, by a read or by taking a write that required it. */
  prove(state: string): void {
    for (const [key, doubt] of this.doubts) if (doubt.state === state) this.doubts.delete(key);
  }

  async get(view: View, ref: Ref, read: Read): Promise<{ known: Known; isOwn?: true; isKindMissing?: boolean }> {
    const key = keyOf(ref);
    const found = this.own(view).has(key) ? undefined : await this.find(view, read);
    // The reconcile may have written meanwhile.
    if (this.own(view).has(key)) return { known: this.own(view).get(key), isOwn: true };
    const version = found?.[key];
    return { known: version ? this.copyOf(view, ref, version) : found && null, isKindMissing: found === null };
  }

  /** `undefined` if the event source cannot say. */
  async find(view: View, read: Read): Promise<Found | undefined> {
    const known = this.#found.get(readKey(read));
    if (known !== undefined && Object.entries(known ?? {}).every(([at, version]) => this.#has(view, at, version)))
      return known;
    return this.lookUp(view, read);
  }

  /** With `notOlderThan`, the event source first brings its watch up to that resourceVersion. */
  async lookUp(view: View, read: Read, notOlderThan?: string): Promise<Found | undefined> {
    const answer = await ask(this.offer.url, { ticket: this.offer.ticket, read, notOlderThan });
    if (!answer) return undefined;
    for (const object of answer.objects) {
      this.#keep(view, object);
      this.#brought.set(placeOf(view, keyOf(object.metadata)), object);
    }
    this.#found.set(readKey(read), answer.found);
    return answer.found;
  }

  copyOf(view: View, ref: Ref, version: string): KubeObject | undefined {
    const brought = this.#brought.get(placeOf(view, keyOf(ref)));
    if (brought?.metadata.resourceVersion === version) return brought;
    const text = this.copies.get(placeOf(view, keyOf(ref)), version);
    return text === undefined ? undefined : (JSON.parse(text) as KubeObject);
  }

  #has(view: View, key: string, version: string): boolean {
    return this.copies.has(placeOf(view, key), version) || this.own(view).has(key);
  }

  #keep(view: View, object: KubeObject): void {
    const [place, { resourceVersion }] = [placeOf(view, keyOf(object.metadata)), object.metadata];
    if (!isPartial(object) || !this.copies.has(place, resourceVersion))
      this.copies.set(place, resourceVersion, asHeld(object));
  }
}

/** It was read through a view that needs its metadata alone. */
export function isPartial({ kind }: KubeObject): boolean {
  return kind === 'PartialObjectMetadata';
}

export function isEnoughFor(view: View, object: KubeObject): boolean {
  return !isPartial(object) || needsMetadataOnly(view);
}

/** Without a version, that it does not exist. */
export function stateOf(kind: Address, ref: Ref, version = ''): string {
  return `${placeOf(kind, keyOf(ref))} ${version}`;
}

/** Under which a copy of an object is kept. */
export function placeOf(kind: Address, key: string): string {
  return `${kindOf(kind)} ${key}`;
}

function kindOf({ apiVersion, resource }: Address): string {
  return `${apiVersion} ${resource}`;
}

async function ask(url: string, lookup: Lookup): Promise<LookedUp | undefined> {
  if (url === shunned.url && Date.now() < shunned.until) return undefined;
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const timeout = LOOKUP_MS + (lookup.notOlderThan ? CATCH_UP_MS : 0);
      const outgoing = request(url, { method: 'POST', agent, timeout }, resolve);
      outgoing
        .on('timeout', () => outgoing.destroy())
        .on('error', reject)
        .end(JSON.stringify(lookup));
    });
    const text = await textOf(response);
    if (response.statusCode !== 200 && response.statusCode !== 204) throw new Error(text);
    return text ? (JSON.parse(text) as LookedUp) : undefined;
  } catch {
    Object.assign(shunned, { url, until: Date.now() + SHUNNED_MS });
    return undefined;
  }
}
