import { hasStatus } from '../kubernetes/api-error.ts';
import type { CallOptions } from '../kubernetes/api.ts';
import {
  type Address,
  arePossibleLabels,
  hasLabels,
  type KubeObject,
  labelSelector,
  nameSelector,
} from '../kubernetes/objects.ts';
import { type CachedReads, isCacheable, isEnoughFor, type Known } from './cached-reads.ts';
import type { Selector } from './cluster.ts';
import { asWatchedFor } from './function.ts';
import { isPossible, type Reader, readOf } from './reader.ts';
import type { Session } from './session.ts';
import { shapeAt } from './shape.ts';
import { checkScope } from './slips.ts';
import {
  admits,
  fieldSelector,
  keyValues,
  needsMetadataOnly,
  type Resource,
  selectedLabels,
  type View,
} from './view.ts';
import { type Found, type Read, type Ref, refOf, subjectOf } from './wire.ts';

/** Past so many objects that nobody holds, one list is cheaper than fetching each. */
const MAX_FETCHED = 16;
/** Of a list by a key that the server cannot select on. */
const FIRST_PAGE = 10;

export async function list<T extends Resource>(reader: Reader, view: View<T>, selector?: Selector): Promise<T[]> {
  const found: T[] = [];
  for await (const whole of listingOf(reader, view, selector)?.objects() ?? [])
    found.push(reader.session.show(view, whole));
  return found;
}

/** The objects of a live list, not yet cut down to the view. */
export async function* scan(
  reader: Reader,
  view: View,
  selector?: Selector,
  isWhole = false,
): AsyncGenerator<KubeObject> {
  yield* listingOf(reader, view, selector)?.scan(isWhole) ?? [];
}

/** Nothing, if no object could be in the list. */
function listingOf(reader: Reader, view: View, selector: Selector = {}): Listing | undefined {
  const { namespace, labels = {}, keys = {} } = selector;
  reader.permit(view, 'list');
  if (reader.watched) checkWatchable(asWatchedFor(reader.session.fn, view), labels, keys);
  const address = reader.session.locate(view, { namespace });
  return isPossible(address) && arePossibleLabels(labels)
    ? new Listing(reader, view, address, { labels, keys })
    : undefined;
}

/** One list, and the ways to its objects. */
class Listing {
  readonly #session: Session;
  readonly #bounds: View;
  readonly #read: Read;
  readonly #query: { readonly labelSelector?: string; readonly fieldSelector?: string };

  constructor(
    readonly reader: Reader,
    readonly view: View,
    readonly address: Address,
    readonly selector: Required<Pick<Selector, 'labels' | 'keys'>>,
  ) {
    const { labels, keys } = selector;
    this.#session = reader.session;
    this.#bounds = asWatchedFor(reader.session.fn, view);
    this.#read = { ...readOf(view, address), ...unlessEmpty('labels', labels), ...unlessEmpty('keys', keys) };
    this.#query = {
      labelSelector: labelSelector({ ...selectedLabels(this.#bounds), ...labels }),
      fieldSelector: fieldSelector(this.#bounds, keys),
    };
  }

  async *objects(): AsyncGenerator<KubeObject> {
    this.reader.note(this.#read);
    yield* (await this.#cached()) ?? this.#live();
  }

  /** From the API server alone. */
  async *scan(isWhole = false): AsyncGenerator<KubeObject> {
    this.reader.note(this.#read);
    try {
      for await (const { items, resourceVersion } of this.#session.runtime.api.pages(
        this.address,
        this.#options(this.#query, isWhole),
      )) {
        this.#session.noteVersion(this.view, resourceVersion);
        yield* this.#takeFrom(items);
      }
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      this.reader.note({ ...this.#read, missing: 'kind' });
      await this.reader.checkMissing(this.view);
    }
  }

  async *#live(): AsyncGenerator<KubeObject> {
    yield* (await this.#liveByKey()) ?? this.scan();
  }

  /**
   * The server would send every object of the namespace. One page tells the version of now, and the event source can
   * say which objects match once its watch has come that far.
   */
  async #liveByKey(): Promise<KubeObject[] | undefined> {
    const { view, address, selector } = this;
    const { cache, fn, runtime } = this.#session;
    const isByKeyAlone = Object.keys(selector.keys).length > 0 && !Object.values(this.#query).some(Boolean);
    if (!cache || !isByKeyAlone || !fn.views.includes(view) || !isCacheable(view)) return undefined;
    const first = await runtime.api.page(address, this.#options({ limit: FIRST_PAGE })).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
    if (!first) return undefined;
    if (first.next) {
      const found = await cache.lookUp(view, this.#read, first.resourceVersion);
      return found ? this.#gather(cache, found) : undefined;
    }
    // What an unfiltered list lacks is gone for good. Its own version would keep the kind from being read from the cache.
    for (const { metadata } of first.items) this.#session.noteVersion(view, metadata.resourceVersion);
    return this.#takeFrom(first.items);
  }

  async #cached(): Promise<KubeObject[] | undefined> {
    const { view, reader } = this;
    const cache = reader.cacheFor(view);
    const found = await cache?.find(view, this.#read);
    if (!cache || found === undefined) return undefined;
    if (found === null) reader.note({ ...this.#read, missing: 'kind' });
    const wholes = await this.#gather(cache, found, cache.own(view));
    if (wholes && !view.mayLag)
      cache.doubt(this.#read, { what: `a list of ${view.resource}`, holds: () => this.#stillHolds(wholes) });
    return wholes;
  }

  async #gather(
    cache: CachedReads,
    found: Found,
    own: Iterable<[string, Known]> = [],
  ): Promise<KubeObject[] | undefined> {
    const { view } = this;
    const members = new Map<string, Known>([
      ...Object.entries(found ?? {}).map(([key, version]) => [key, cache.copyOf(view, refOf(key), version)] as const),
      ...own,
    ]);
    const unheld = [...members].filter(([, known]) => known === undefined || (known && !isEnoughFor(view, known)));
    if (unheld.length > MAX_FETCHED) return undefined;
    for (const [key] of unheld) members.set(key, await this.#fetchMember(refOf(key)));
    return [...members]
      .sort(([one], [other]) => (one < other ? -1 : 1))
      .flatMap(([, whole]) => (whole && this.#isWanted(whole) ? [whole] : []));
  }

  /** By a list, which may be all that the function is allowed. */
  async #fetchMember(ref: Ref): Promise<Known> {
    const { view, address } = this;
    if ((address.namespace ?? ref.namespace) !== ref.namespace) return null;
    const options = this.#options({ fieldSelector: nameSelector(ref.name) }, true);
    const [whole = null] = await this.#session.runtime.api.list({ ...address, namespace: ref.namespace }, options);
    this.#session.noteVersion(view, whole?.metadata.resourceVersion);
    this.#session.cache?.learn(view, ref, whole);
    return whole;
  }

  async #stillHolds(wholes: readonly KubeObject[]): Promise<boolean> {
    const live: KubeObject[] = [];
    for await (const whole of this.#live()) live.push(whole);
    // What this reconcile has written since is no news.
    const written = new Set(this.#session.writes.map(subjectOf));
    const isOthers = ({ metadata }: KubeObject): boolean =>
      !written.has(subjectOf({ ...metadata, kind: this.view.kind }));
    return this.reader.looksSame(this.view, wholes.filter(isOthers), live.filter(isOthers));
  }

  #takeFrom(page: readonly KubeObject[]): KubeObject[] {
    if (page[0]) checkScope(this.view, page[0].metadata.namespace !== undefined);
    const wanted = page.filter((whole) => this.#isWanted(whole));
    for (const whole of wanted) this.#session.cache?.learn(this.view, whole.metadata, whole);
    return wanted;
  }

  #isWanted(whole: KubeObject): boolean {
    const { namespace } = whole.metadata;
    return (
      (this.address.namespace ?? namespace) === namespace &&
      admits(this.#bounds, whole) &&
      hasLabels(whole, this.selector.labels) &&
      Object.entries(this.selector.keys).every(([key, value]) => keyValues(this.view, key, whole).includes(value))
    );
  }

  #options(query: CallOptions['query'], isWhole = false): CallOptions {
    return { ...this.#session.optionsFor(this.view), query, metadataOnly: !isWhole && needsMetadataOnly(this.view) };
  }
}

function checkWatchable(view: View, labels: object, keys: object): void {
  const label = Object.keys(labels).find((name) => !shapeAt(view.fields, ['metadata', 'labels', name]));
  if (label) throw new Error(`to list by the label ${label}, add it to the fields of the view ${view.name}`);
  const key = Object.keys(keys).find((name) => view.keys?.[name] === undefined);
  if (key) throw new Error(`the view ${view.name} declares no key ${key}`);
}

function unlessEmpty(name: string, value: object): object {
  return Object.keys(value).length > 0 ? { [name]: value } : {};
}
