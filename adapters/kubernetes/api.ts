import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, UserError } from '../runtime/errors.ts';
import { ApiError, hasStatus } from './api-error.ts';
import { parseExactly } from './exact-json.ts';
import { type ClusterChoice, selectCluster } from './kubeconfig.ts';
import { type Address, type KubeObject, pathOf } from './objects.ts';
import { type Query, type Request, textOf, TooLong, Transport } from './transport.ts';

/** The server gives up on a request after 60 s, and says so. */
const REQUEST_SILENCE_MS = 65_000;
const CONNECT_SILENCE_MS = 10_000;
const WATCH_GRACE_SECONDS = 5;
const THROTTLED_ATTEMPTS = 4;
const PAGE_BYTES = 1024 * 1024;
const MAX_PAGE_ITEMS = 500;
const PAGE_GROWTH = 4;

export interface CallOptions {
  readonly query?: Query;
  /** Leaves everything but `metadata` out of the answer. */
  readonly metadataOnly?: boolean;
  /** Integers past 2^53 come as opaque strings, which are numbers again in any request. */
  readonly exactNumbers?: boolean;
  readonly signal?: AbortSignal;
}

export interface Page {
  readonly items: readonly KubeObject[];
  readonly resourceVersion: string;
  /** The token of the page after it. */
  readonly next?: string;
}

export interface SizedPage {
  readonly items: readonly KubeObject[];
  /** The `continue` token that this page was asked for with. */
  readonly token?: string;
  /** How many objects come after it, if the server says. */
  readonly remaining?: number;
}

interface List {
  readonly items: KubeObject[] | null;
  readonly metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number };
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

/** The Kubernetes API as plain JSON: the library's typed calls rename fields and drop unknown ones. */
export class Api {
  readonly #transport: Transport;

  constructor(choice: ClusterChoice, userAgent = 'kube-reflex') {
    const { cluster, user } = selectCluster(choice);
    const impersonation = choice.as ? { as: choice.as, 'as-groups': undefined } : {};
    this.#transport = new Transport({ cluster, user: { ...user, ...impersonation } }, userAgent);
  }

  get server(): string {
    return this.#transport.server;
  }

  /** Fails, with one line for the user, unless the server answers and takes our credentials. */
  async checkReachable(): Promise<void> {
    try {
      await this.#call({ method: 'GET', path: '/version', silenceMs: CONNECT_SILENCE_MS });
    } catch (error) {
      const problem = hasStatus(error, 401, 403) ? 'refuses our credentials' : 'cannot be reached';
      throw new UserError(`the cluster at ${this.server} ${problem}: ${messageOf(error).split('\n')[0] ?? ''}`);
    }
  }

  get(address: Address, options: CallOptions = {}): Promise<KubeObject> {
    return this.#call(requestFor('GET', address, options));
  }

  /** The APIResourceList of a group's version. */
  discover(apiVersion: string): Promise<{ resources?: unknown }> {
    return this.#call({ method: 'GET', path: pathOf({ apiVersion }), silenceMs: CONNECT_SILENCE_MS });
  }

  async list(address: Address, options: CallOptions = {}): Promise<KubeObject[]> {
    const all: KubeObject[] = [];
    for await (const { items } of this.pages(address, options)) all.push(...items);
    return all;
  }

  /** One consistent list, a page at a time. */
  async *pages(address: Address, options: CallOptions = {}): AsyncGenerator<Page> {
    let query: Query = { limit: 500, ...options.query };
    do {
      const page = await this.page(address, { ...options, query });
      yield page;
      query = continuing(query, page.next);
    } while (query.continue);
  }

  async page(address: Address, options: CallOptions): Promise<Page> {
    const { items, metadata } = await this.#call<List>(requestFor('GET', address, options, 'List'));
    return { items: items ?? [], resourceVersion: metadata.resourceVersion, next: metadata.continue };
  }

  /**
   * The same in pages of about 1 MiB, for objects of any size, from `token` on. The server pages by count alone, so
   * each page's count follows from the size of the last, and one that turns out far too long is dropped and cut down.
   */
  async *sizedPages(address: Address, options: CallOptions, token?: string): AsyncGenerator<SizedPage> {
    for (let limit = 2; ;) {
      const query = { ...(token ? continuing(options.query, token) : options.query), limit };
      const request = requestFor('GET', address, { ...options, query }, 'List');
      const page = await this.#answer(request, limit > 1 ? 4 * PAGE_BYTES : Infinity).catch((error: unknown) => {
        if (!(error instanceof TooLong)) throw error;
      });
      if (!page) {
        limit = Math.ceil(limit / PAGE_GROWTH ** 2);
        continue;
      }
      const { items, metadata } = page.value as List;
      yield { items: items ?? [], token, remaining: metadata.continue ? metadata.remainingItemCount : 0 };
      if (!(token = metadata.continue)) return;
      limit = Math.min(Math.ceil((limit * PAGE_BYTES) / page.length), limit * PAGE_GROWTH, MAX_PAGE_ITEMS);
    }
  }

  /** Ends when the server closes the watch cleanly. Throws for an error event, a broken stream or undue silence. */
  async *watch(address: Address, timeoutSeconds: number, options: CallOptions): AsyncGenerator<WatchEvent> {
    const query = { ...options.query, watch: true, allowWatchBookmarks: true, timeoutSeconds };
    const response = await this.#transport.open({
      ...requestFor('GET', address, { ...options, query }),
      silenceMs: (timeoutSeconds + Math.min(WATCH_GRACE_SECONDS, 2 * timeoutSeconds)) * 1000,
    });
    let unfinished = '';
    for await (const chunk of response.setEncoding('utf8')) {
      const lines = (chunk as string).split('\n');
      lines[0] = unfinished + (lines[0] ?? '');
      unfinished = lines.pop() ?? '';
      for (const line of lines) {
        const event = JSON.parse(line) as WatchEvent | { type: 'ERROR'; object: { code: number } };
        if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object);
        yield event;
      }
    }
    if (unfinished !== '') throw new Error('the watch ended in the middle of an event');
  }

  create(collection: Address, body: object, options: CallOptions = {}): Promise<KubeObject> {
    return this.#call({ ...requestFor('POST', collection, options), body });
  }

  /** A JSON merge patch. */
  patch(address: Address, body: object, options: CallOptions = {}): Promise<KubeObject> {
    return this.#call({ ...requestFor('PATCH', address, options), body, contentType: 'application/merge-patch+json' });
  }

  /** A server-side apply. The query must name a `fieldManager`. */
  apply(address: Address, body: object, options: CallOptions): Promise<KubeObject> {
    return this.#call({ ...requestFor('PATCH', address, options), body, contentType: 'application/apply-patch+yaml' });
  }

  /** `body` is a DeleteOptions. The answer is the object's last state, or for some kinds a Status. */
  delete(address: Address, body: object = {}, options: CallOptions = {}): Promise<Partial<KubeObject>> {
    return this.#call({ ...requestFor('DELETE', address, options), body });
  }

  close(): void {
    this.#transport.close();
  }

  async #call<T>(request: Request): Promise<T> {
    return (await this.#answer(request)).value as T;
  }

  async #answer(request: Request, maxLength?: number): Promise<{ value: unknown; length: number }> {
    for (let attempt = 1; ; attempt++) {
      try {
        const text = await textOf(await this.#transport.open(request), maxLength);
        return { value: request.exactNumbers ? parseExactly(text) : JSON.parse(text), length: text.length };
      } catch (error) {
        if (!hasStatus(error, 429) || attempt === THROTTLED_ATTEMPTS) throw error;
        await sleep((error.retryAfterSeconds ?? 1) * 1000, undefined, { signal: request.signal });
      }
    }
  }
}

/** The token holds the version, and the server refuses to be told twice. */
function continuing(query: Query | undefined, token: string | undefined): Query {
  return { ...query, resourceVersion: undefined, resourceVersionMatch: undefined, continue: token };
}

function requestFor(method: Request['method'], address: Address, options: CallOptions, list = ''): Request {
  const partial = `application/json;as=PartialObjectMetadata${list};g=meta.k8s.io;v=v1,application/json`;
  return {
    method,
    path: pathOf(address),
    query: options.query,
    accept: options.metadataOnly ? partial : undefined,
    exactNumbers: options.exactNumbers,
    silenceMs: REQUEST_SILENCE_MS,
    signal: options.signal,
  };
}
