import { readFile } from 'node:fs/promises';
import type { Agent, OutgoingHttpHeaders } from 'node:http';
import { Agent as SecureAgent, type RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../runtime/errors.ts';
import type { Selection } from './kubeconfig.ts';

/** As in client-go: the kubelet replaces a token long before it expires. */
const REREAD_AFTER_MS = 60_000;

/** All that a pod has. For so little, loading the library would be a third of a function's start. */
const PLAIN_FIELDS = new Set(['server', 'certificate-authority', 'certificate-authority-data', 'token', 'tokenFile']);

export interface Identity {
  readonly agent: Agent;
  readonly headers: OutgoingHttpHeaders;
  readonly auth?: string | null;
}

/** Keeps credentials fresh and connections open. Left alone, the library makes a new connection for each request. */
export class Credentials {
  readonly #selection: Selection;
  #config?: KubeConfig;
  #identity?: Promise<Identity>;
  #readAt = 0;
  #pool?: { certificates: string; agent: Agent };

  constructor(selection: Selection) {
    this.#selection = selection;
  }

  /** The same promise for as long as the credentials count as fresh. */
  current(): Promise<Identity> {
    if (!this.#identity || Date.now() - this.#readAt > REREAD_AFTER_MS) {
      this.#readAt = Date.now();
      this.#identity = this.#read().catch((error: unknown) => {
        this.#identity = undefined;
        throw new Error(`cannot get credentials: ${messageOf(error).trim()}`, { cause: error });
      });
    }
    return this.#identity;
  }

  /** Drops credentials that the server refused, along with whatever the library cached for them. */
  reject(refused: Promise<Identity>): void {
    if (this.#identity !== refused) return;
    this.#identity = undefined;
    this.#config = undefined;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #read(): Promise<Identity> {
    const options = await (isPlain(this.#selection) ? plainOptions(this.#selection) : this.#libraryOptions());
    const headers = { ...(options.headers as OutgoingHttpHeaders) };
    const { tokenFile, 'as-groups': groups } = this.#selection.user;
    if (isText(tokenFile)) headers.Authorization = `Bearer ${(await readFile(tokenFile, 'utf8')).trim()}`;
    if (Array.isArray(groups)) headers['Impersonate-Group'] = groups.map(String);

    const certificates = JSON.stringify([options.ca, options.cert]);
    if (this.#pool?.certificates !== certificates) {
      this.#pool = { certificates, agent: Object.assign(options.agent as Agent, { keepAlive: true }) };
    }
    return { agent: this.#pool.agent, headers, auth: options.auth };
  }

  async #libraryOptions(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    this.#config ??= (await import('./library-config.ts')).asKubeConfig(this.#selection);
    await this.#config.applyToHTTPSOptions(options);
    return options;
  }
}

function isPlain({ cluster, user }: Selection): boolean {
  const given = Object.entries({ ...cluster, ...user }).filter(([, value]) => value !== undefined);
  return cluster.server.startsWith('https:') && given.every(([field]) => PLAIN_FIELDS.has(field));
}

async function plainOptions({ cluster, user: { token } }: Selection): Promise<RequestOptions> {
  const { 'certificate-authority': file, 'certificate-authority-data': data } = cluster;
  const ca = isText(file) ? await readFile(file) : isText(data) ? Buffer.from(data, 'base64') : undefined;
  return { ca, agent: new SecureAgent({ ca }), headers: isText(token) ? { Authorization: `Bearer ${token}` } : {} };
}

function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}
