import { createHash } from 'node:crypto';
import { HttpError, type HttpClient, type HttpRequest, type HttpResponse } from '../http/index.ts';
import { chooseChallenge, type Challenge } from './challenge.ts';
import type { Credential } from './credentials.ts';
import type { Source } from './mirrors.ts';
import { apiHost } from './reference.ts';
import { authorize, type Authorization } from './token.ts';

/** What was learned about a repository, so that the next call is a single request. */
export interface Session {
  origin?: URL;
  challenge?: Challenge;
  authorization?: Authorization;
}

/** One repository at one registry, as one user. */
export interface Endpoint {
  readonly host: string;
  readonly repository: string;
  readonly hasCredential: boolean;
  /** Sends a request for `/v2/<repository>/<path>`, and answers the registry's challenge if there is one. */
  request(path: string, request: HttpRequest): Promise<HttpResponse>;
}

const MAX_SESSIONS = 500;
const SIGNS_OF_NO_TLS = /^(EPROTO|ERR_SSL_.*|ECONNREFUSED|ECONNRESET|ProxyRefused|IdleTimeout)$/;

/** Sessions are kept apart by credential, so that nobody pulls with another's token. */
export class Sessions {
  readonly #recent = new Map<string, Session>();

  of({ reference, insecure }: Source, credential: Credential | undefined): Session {
    const identity = JSON.stringify([reference.registry, reference.repository, insecure, credential]);
    const key = createHash('sha256').update(identity).digest('base64');
    const session = this.#recent.get(key) ?? {};
    this.#recent.delete(key);
    this.#recent.set(key, session);
    const [oldest = key] = this.#recent.keys();
    if (this.#recent.size > MAX_SESSIONS) this.#recent.delete(oldest);
    return session;
  }
}

export function createEndpoint(
  http: HttpClient,
  { reference: { registry, repository }, insecure }: Source,
  credential: Credential | undefined,
  session: Session,
): Endpoint {
  const host = apiHost(registry);

  async function send(path: string, request: HttpRequest): Promise<HttpResponse> {
    const credentials: Record<string, string> = {};
    if (session.authorization) credentials.authorization = session.authorization.header;
    const via = async (origin: URL): Promise<HttpResponse> => {
      const response = await http.request(new URL(path, origin), { ...request, credentials });
      session.origin = origin;
      return response;
    };
    const known = session.origin;
    try {
      return await via(known ?? new URL(`https://${host}`));
    } catch (error) {
      session.origin = undefined;
      if (known || !insecure || !(error instanceof HttpError && SIGNS_OF_NO_TLS.test(error.code))) throw error;
      return via(new URL(`http://${host}`));
    }
  }

  /** A challenge from a host that we were redirected to must not be answered with this registry's credentials. */
  function challengeIn(response: HttpResponse): Challenge | undefined {
    const isOwn = response.status === 401 && response.url.host === new URL(`${response.url.protocol}//${host}`).host;
    return isOwn ? chooseChallenge(response.header('www-authenticate')) : undefined;
  }

  async function logIn(challenge: Challenge, { signal }: HttpRequest): Promise<void> {
    const origin = session.origin ?? new URL(`https://${host}`);
    // Forgotten until it has worked, in case the registry has moved its token server.
    session.challenge = session.authorization = undefined;
    session.authorization = await authorize(challenge, { http, origin, repository, credential, insecure, signal });
    if (session.authorization) session.challenge = challenge;
  }

  /** With credentials a challenge is likely. Getting it here leaves one request for the manifest, which is metered. */
  async function ping({ signal }: HttpRequest): Promise<Challenge | undefined> {
    const response = await send('/v2/', { signal });
    response.discard();
    return challengeIn(response);
  }

  return {
    host,
    repository,
    hasCredential: credential !== undefined,
    async request(path, request) {
      if ((session.authorization?.expiresAt ?? 0) <= Date.now()) {
        const expected = session.challenge ?? (credential && !session.origin ? await ping(request) : undefined);
        if (expected) await logIn(expected, request);
      }
      const sent = session.authorization?.header;
      const response = await send(`/v2/${repository}/${path}`, request);
      const challenge = challengeIn(response);
      if (!challenge || (challenge.scheme === 'basic' && (!credential || sent?.startsWith('Basic ')))) return response;
      response.discard();
      await logIn(challenge, request);
      return send(`/v2/${repository}/${path}`, request);
    },
  };
}
