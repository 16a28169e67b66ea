import { once, setMaxListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { KeyPair } from '../adapters/knative/key-pair.ts';
import type { Endpoint } from '../adapters/knative/server.ts';
import { Api } from '../adapters/kubernetes/api.ts';
import type { ClusterChoice } from '../adapters/kubernetes/kubeconfig.ts';
import type { Runtime } from '../adapters/reconciler/session.ts';
import { UsageError } from '../adapters/runtime/errors.ts';
import { type Log, silentLog } from '../adapters/runtime/log.ts';
import manifest from '../package.json' with { type: 'json' };
import { type Flags, settingsOf } from './flags.ts';

/** npm passes on a Ctrl-C that the terminal has sent us already. */
const ECHO_MS = 1000;

export async function connect(choice: ClusterChoice): Promise<Api> {
  const api = new Api(choice, `kube-reflex/${manifest.version}`);
  await api.checkReachable();
  return api;
}

/**
 * V8 would let the heap reach four times what it holds, leave its pages half empty, and add 32 MiB for new objects.
 * Call it once the code is loaded, as it voids the code cache.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--optimize-for-size');
  setFlagsFromString('--semi-space-growth-factor=1');
}

export function endpointOf({ host, port, tlsCert: cert, tlsKey: key }: Flags, log: Log): Endpoint {
  if (!cert !== !key) throw new UsageError('--tls-cert and --tls-key go together');
  return { host, port, keyPair: cert && key ? new KeyPair({ cert, key }, log) : undefined };
}

/** It is read each time, since the kubelet replaces it, and once now, so that a missing file shows. */
export function tokenIn({ tokenFile }: Flags): (() => string) | undefined {
  const token = tokenFile ? () => readFileSync(tokenFile, 'utf8').trim() : undefined;
  token?.();
  return token;
}

/** For a command whose output is its report. */
export async function quietRuntime(flags: Flags): Promise<Runtime> {
  return { api: await connect(flags), log: silentLog, settings: settingsOf(flags) };
}

/** Aborts at the first request to stop. A second one ends the process at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  // Everything that waits on anything listens here.
  setMaxListeners(0, stop.signal);
  let askedAt = Infinity;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => {
      if (Date.now() - askedAt > ECHO_MS) process.exit(130);
      askedAt = Math.min(askedAt, Date.now());
      stop.abort();
    });
  }
  return stop.signal;
}

export async function until(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}
