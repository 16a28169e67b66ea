import { once } from 'node:events';
import { request as startRequest, validateHeaderName, validateHeaderValue, type IncomingMessage } from 'node:http';
import { connect, loginOf, type ConnectOptions } from './connect.ts';
import { HttpError } from './errors.ts';
import { responseOf, type HttpResponse } from './response.ts';
import { Watchdog } from './watchdog.ts';

type Headers = Readonly<Record<string, string | readonly string[]>>;

export interface HttpOptions extends ConnectOptions {
  /** How long the other side may stay silent. 60 s by default. */
  readonly idleTimeoutMs?: number;
}

export interface HttpRequest {
  readonly method?: 'GET' | 'HEAD' | 'POST';
  /** Sent to every host that a redirect leads to, except Authorization and Cookie, which count as `credentials`. */
  readonly headers?: Headers;
  /** Headers that stay with the URL's own origin. */
  readonly credentials?: Headers;
  /** Treated as a credential too. */
  readonly body?: string;
  readonly signal?: AbortSignal;
}

export interface HttpClient {
  /** Follows redirects, and resolves whatever the final status. Fails with an HttpError or the signal's reason. */
  request(url: string | URL, request?: HttpRequest): Promise<HttpResponse>;
}

const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const ORIGIN_BOUND = new Set(['authorization', 'cookie', 'host']);

/** The client keeps no connection between requests, so there is nothing to close. */
export function createHttpClient(options: HttpOptions = {}): HttpClient {
  return {
    async request(target, { headers = {}, credentials = {}, ...rest } = {}) {
      let url = httpUrl(target, undefined);
      let request = { ...rest, headers: checked({ ...headers, ...credentials }) };
      const portable = Object.entries(checked(headers)).filter(([name]) => !ORIGIN_BOUND.has(name));

      for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const login = loginOf(url);
        if (login) request.headers = { authorization: login, ...request.headers };
        const response = await exchange(url, request, options);
        const location = response.header('location');
        if (!REDIRECTS.has(response.status) || location === undefined) return response;
        response.discard();

        const next = httpUrl(location, url);
        if (!keepsCredentials(url, next)) {
          if (request.body !== undefined) {
            throw new HttpError('RedirectRefused', `${url.host} redirected a request with credentials to another host`);
          }
          request = { ...request, headers: Object.fromEntries(portable) };
        }
        url = next;
      }
      throw new HttpError('TooManyRedirects', `the URL redirects more than ${MAX_REDIRECTS} times`);
    },
  };
}

async function exchange(
  url: URL,
  { method, headers, body, signal }: HttpRequest,
  options: HttpOptions,
): Promise<HttpResponse> {
  const watchdog = new Watchdog(options.idleTimeoutMs ?? 60_000, signal);
  try {
    const route = await connect(url, options, watchdog);
    const outgoing = startRequest({
      method,
      path: route.path,
      headers: { host: url.host, 'user-agent': 'kube-reflex', ...headers, ...route.headers },
      createConnection: () => route.socket,
    });
    const answered = once(watchdog.own(outgoing).end(body), 'response') as Promise<[IncomingMessage]>;
    const [message] = await watchdog.wait(url.host, answered);
    return responseOf(url, watchdog.own(message), watchdog);
  } catch (error) {
    watchdog.close();
    throw error;
  }
}

function httpUrl(target: string | URL, base: URL | undefined): URL {
  const url = URL.parse(String(target), base?.href);
  if (url && /^https?:$/.test(url.protocol)) return url;
  const subject = base ? `the redirect from ${base.host}` : 'the URL';
  throw new HttpError('InvalidUrl', `${subject} is not a valid http:// or https:// address`);
}

/** The same origin, or the same host moving from port 80 to TLS on 443. */
function keepsCredentials(from: URL, to: URL): boolean {
  return from.origin === to.origin || (from.port === '' && to.origin === `https://${from.hostname}`);
}

function checked(headers: Headers): Headers {
  const entries = Object.entries(headers).map(([name, values]) => {
    try {
      validateHeaderName(name);
      for (const value of [values].flat()) validateHeaderValue(name, value);
    } catch {
      // Even the name stays out of the message: in a mistyped line, it may be the secret.
      throw new HttpError('InvalidHeader', 'a header has a character that HTTP does not allow, such as a line break');
    }
    return [name.toLowerCase(), values] as const;
  });
  return Object.fromEntries(entries);
}
