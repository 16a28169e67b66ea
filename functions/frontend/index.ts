/** The one server that is always there: it ends TLS for the API server and for uploads, and holds no function's code. */
import { setTimeout as sleep } from 'node:timers/promises';
import { UPLOADS } from '../../adapters/knative/frontend.ts';
import { Server } from '../../adapters/knative/server.ts';
import { hasStatus } from '../../adapters/kubernetes/api-error.ts';
import { messageOf } from '../../adapters/runtime/errors.ts';
import { Metrics } from '../../adapters/runtime/metrics.ts';
import { type Credentials, keepCredentials } from './credentials.ts';
import type { FrontendOptions } from './options.ts';
import { relayRoutes } from './relay.ts';
import { tokenRoutes } from './tokens.ts';
import { Uploads } from './uploads.ts';

const REFRESH_MS = 15_000;
const RETRY_MS = 1000;

export interface Frontend {
  readonly apiPort: number;
  readonly uploadUrl?: string;
  /** Renews what is due, and gives the webhook configurations their CA. It also runs by itself. */
  refresh(): Promise<Credentials>;
  /** Finishes the uploads in flight. */
  stop(): Promise<void>;
}

/** Resolves once it has a certificate, and listens. */
export async function startFrontend(options: FrontendOptions, signal?: AbortSignal): Promise<Frontend> {
  const { log, host, ports } = options;
  const warn = (error: unknown): undefined => {
    // Another replica wrote first, and the next try reads that.
    if (!hasStatus(error, 409)) log.warn('cannot refresh the certificates', { error: messageOf(error) });
  };
  let first: Credentials | undefined;
  while (!(first = await keepCredentials(options).catch(warn))) await sleep(RETRY_MS, undefined, { signal });
  let current = first;
  const refresh = async (): Promise<Credentials> => (current = await keepCredentials(options));
  const timer = setInterval(() => void refresh().catch(warn), REFRESH_MS);

  const listen = async (
    port: number,
    requestCert: boolean,
    routes: Parameters<Server['serve']>[0]['routes'],
  ): Promise<Server> => {
    let served = current;
    const contextOf = ({ cert, key, proxy }: Credentials): { cert: string; key: string; ca: string } => ({
      cert,
      key,
      ca: proxy?.ca ?? '',
    });
    const keyPair = {
      read: () => ({ ...contextOf(served), requestCert, rejectUnauthorized: false }),
      rotated: () => (served === current ? undefined : contextOf((served = current))),
    };
    const server = await Server.listen({ host, port, keyPair, isPatient: !requestCert });
    server.serve({ routes, log, metrics: new Metrics() });
    return server;
  };
  const uploads = options.functions?.includes(UPLOADS.fn) === false ? undefined : new Uploads(options, () => current);
  const api = await listen(ports.api, true, [
    ...(uploads ? [tokenRoutes(options, () => current)] : []),
    relayRoutes(options),
  ]);
  const upload = uploads && (await listen(ports.upload, false, [uploads.routes]));
  return {
    apiPort: api.port,
    uploadUrl: upload?.url,
    refresh,
    async stop() {
      clearInterval(timer);
      // Admission goes on for as long as the uploads do.
      await upload?.close(async () => uploads?.drained());
      await api.close();
    },
  };
}
