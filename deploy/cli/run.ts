import { Sink } from '../../adapters/event-source/sink.ts';
import { EventSource, type SourceOptions } from '../../adapters/event-source/source.ts';
import { Host } from '../../adapters/knative/host.ts';
import { Server } from '../../adapters/knative/server.ts';
import type { ReflexFunction } from '../../adapters/reconciler/index.ts';
import type { Runtime } from '../../adapters/reconciler/session.ts';
import { tableEntryOf } from '../../adapters/reconciler/table.ts';
import { createLog } from '../../adapters/runtime/log.ts';
import { Metrics } from '../../adapters/runtime/metrics.ts';
import { loadFunction } from '../functions.ts';
import { type Flags, settingsOf } from './flags.ts';
import { connect, stopSignal, until } from './process.ts';

export interface Loop {
  isReady(): boolean;
  /** Finishes the passes in flight, and closes the server. */
  stop(): Promise<void>;
}

export async function run(flags: Flags): Promise<void> {
  const [api, functions] = await Promise.all([connect(flags), Promise.all(flags.functions.map(loadFunction))]);
  const log = createLog();
  const server = await Server.listen(flags);
  const stop = stopSignal();
  const loop = startLoop(functions, { api, log, settings: settingsOf(flags, server.url) }, server);
  log.info('listening', { url: server.url, functions: flags.functions.join(), cluster: api.server });

  await until(stop);
  log.info('stopping');
  await loop.stop();
}

/** The event source reaches the functions over HTTP here too, so there is one path to trust. */
export function startLoop(
  functions: readonly ReflexFunction[],
  runtime: Runtime,
  server: Server,
  tuning: Pick<SourceOptions, 'observe' | 'timing'> = {},
): Loop {
  const { api, log, settings } = runtime;
  const metrics = new Metrics();
  const host = new Host(functions, runtime, metrics);
  const sink = new Sink({ url: `${server.url}/{function}` });
  const table = functions.map(tableEntryOf);
  const events = new EventSource({
    table,
    api,
    sink,
    log,
    metrics,
    systemNamespace: settings.systemNamespace,
    ...tuning,
  });
  server.serve({ routes: [host.routes], metrics, log, unready: () => events.unready() });
  events.start();
  return {
    isReady: () => events.unready().length === 0,
    async stop() {
      await events.stop();
      await server.close(() => host.drained());
      sink.close();
    },
  };
}
