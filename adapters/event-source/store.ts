import { hash } from 'node:crypto';
import type { KubeObject } from '../kubernetes/objects.ts';
import { project } from '../reconciler/shape.ts';
import { admits, keyValues, type View } from '../reconciler/view.ts';
import type { Cause, Ref } from '../reconciler/wire.ts';
import { isObject } from '../runtime/json.ts';

/** An object's visible labels and its keys, as text: all that is needed to tell which lists it is in. */
export type Tags = readonly string[];

const NO_TAGS: Tags = [];

export const labelTag = (name: string, value: string): string => `label ${name}=${value}`;
export const keyTag = (name: string, value: string): string => `key ${name}=${value}`;

/** One object's view has changed. `before` is absent if it has just entered the view, and `after` if it has left. */
export interface Change {
  readonly store: Store;
  readonly cause: Cause;
  readonly before?: Tags;
  readonly after?: Tags;
}

export interface StoreListener {
  changed(change: Change): void;
  /** A list is complete. What happened between the last event and the list is unknown. */
  listed(store: Store): void;
}

interface Entry {
  readonly fingerprint: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly isDeleting: boolean;
  readonly tags: Tags;
  listing: number;
}

/** One fingerprint for each object of a view. It turns the API's events into changes, and drops the rest. */
export class Store {
  readonly listeners: StoreListener[] = [];
  hasListed = false;
  readonly #entries = new Map<string, Entry>();
  #listing = 0;

  constructor(
    readonly id: number,
    readonly view: View,
  ) {}

  get size(): number {
    return this.#entries.size;
  }

  has(ref: Ref): boolean {
    return this.#entries.has(keyOf(ref));
  }

  *objects(): Generator<Ref & { tags: Tags }> {
    for (const [key, { tags }] of this.#entries) yield { ...refOf(key), tags };
  }

  put(object: KubeObject): void {
    const { metadata } = object;
    const key = keyOf(metadata);
    if (this.#entries.get(key)?.uid !== metadata.uid) this.#remove(key);
    if (!admits(this.view, object)) {
      this.#remove(key, metadata.resourceVersion);
      return;
    }
    const old = this.#entries.get(key);
    const entry = this.#entryFor(object);
    this.#entries.set(key, entry);
    if (old?.fingerprint === entry.fingerprint) return;
    const change = !old ? 'created' : entry.isDeleting && !old.isDeleting ? 'deleting' : 'changed';
    this.#announce({ cause: this.#cause(change, key, entry), before: old?.tags, after: entry.tags });
  }

  delete({ metadata }: KubeObject): void {
    this.#remove(keyOf(metadata), metadata.resourceVersion);
  }

  beginList(): void {
    this.#listing++;
  }

  /** Whatever was not put since `beginList` was deleted unseen. */
  endList(): void {
    for (const [key, { listing }] of this.#entries) if (listing !== this.#listing) this.#remove(key);
    this.hasListed = true;
    for (const listener of this.listeners) listener.listed(this);
  }

  #remove(key: string, resourceVersion?: string): void {
    const old = this.#entries.get(key);
    if (!old) return;
    this.#entries.delete(key);
    const last = { uid: old.uid, resourceVersion: resourceVersion ?? old.resourceVersion };
    this.#announce({ cause: this.#cause('deleted', key, last), before: old.tags });
  }

  #entryFor(object: KubeObject): Entry {
    const { uid, resourceVersion, deletionTimestamp } = object.metadata;
    // Not strict: an object that the function cannot read must still wake it, so that it can say so.
    const seen = project(this.view.fields, object, false);
    const labels =
      isObject(seen) && isObject(seen.metadata) && isObject(seen.metadata.labels) ? seen.metadata.labels : {};
    const tags = [
      ...Object.entries(labels).map(([name, value]) => labelTag(name, String(value))),
      ...Object.keys(this.view.keys ?? {}).flatMap((key) =>
        keyValues(this.view, key, object).map((value) => keyTag(key, value)),
      ),
    ];
    return {
      fingerprint: hash('sha256', JSON.stringify([seen, tags, deletionTimestamp]), 'base64'),
      uid,
      resourceVersion,
      isDeleting: Boolean(deletionTimestamp),
      tags: tags.length > 0 ? tags : NO_TAGS,
      listing: this.#listing,
    };
  }

  #cause(
    change: Cause['change'],
    key: string,
    { uid, resourceVersion }: Pick<Entry, 'uid' | 'resourceVersion'>,
  ): Cause {
    return { change, apiVersion: this.view.apiVersion, kind: this.view.kind, ...refOf(key), uid, resourceVersion };
  }

  #announce(change: Omit<Change, 'store'>): void {
    const whole = { ...change, store: this };
    for (const listener of this.listeners) listener.changed(whole);
  }
}

function keyOf({ namespace = '', name }: Ref): string {
  return `${namespace}/${name}`;
}

function refOf(key: string): Ref {
  const [namespace, name = ''] = key.split('/');
  return namespace ? { namespace, name } : { name };
}
