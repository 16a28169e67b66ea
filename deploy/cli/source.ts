import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { Sink } from '../../adapters/event-source/sink.ts';
import { EventSource } from '../../adapters/event-source/source.ts';
import { readJson } from '../../adapters/knative/cloudevents.ts';
import { Server } from '../../adapters/knative/server.ts';
import { openTable, type TableEntry, tableEntryOf } from '../../adapters/reconciler/table.ts';
import { messageOf, UsageError, UserError } from '../../adapters/runtime/errors.ts';
import { createLog } from '../../adapters/runtime/log.ts';
import { Metrics } from '../../adapters/runtime/metrics.ts';
import { builtInNames, foreignFunction } from './choose.ts';
import type { Flags } from './flags.ts';
import { connect, stopSignal, until } from './process.ts';
import { innerServerFor, startSource } from './start-source.ts';

export async function source(flags: Flags): Promise<void> {
  const url = flags.sink || process.env.K_SINK;
  if (!url) throw new UsageError('events have nowhere to go: pass --sink, or set K_SINK');
  // V8 would let the heap reach four times what it holds. This is the process that never sleeps, so memory comes first.
  setFlagsFromString('--heap-growing-percent=30');
  const { tokenFile } = flags;
  // Read each time, since the kubelet replaces it.
  const token = tokenFile ? () => readFileSync(tokenFile, 'utf8').trim() : undefined;
  token?.();
  const sink = new Sink({ url, token, overrides: process.env.K_CE_OVERRIDES, caCerts: process.env.K_CA_CERTS });
  const table = await tableFor(flags);
  const api = await connect(flags);
  const [log, metrics] = [createLog(), new Metrics()];
  const events = new EventSource({ table, api, sink, log, metrics, systemNamespace: flags.systemNamespace });
  const server = await Server.listen(flags);
  const stop = stopSignal();
  const stopSource = startSource(
    events,
    { routes: [events.routes()], metrics, log },
    server,
    await innerServerFor(server),
  );
  log.info('listening', { url: server.url, functions: table.map(({ name }) => name).join(), cluster: api.server });

  await until(stop);
  log.info('stopping');
  await server.close(stopSource);
}

async function tableFor(flags: Flags): Promise<TableEntry[]> {
  const foreign = flags.from?.endsWith('.json')
    ? tableIn(flags.from)
    : [await foreignFunction(flags)].flatMap((fn) => (fn ? tableEntryOf(fn) : []));
  const names = builtInNames(
    flags,
    foreign.map(({ name }) => name),
  );
  // The build writes this one beside the bundle.
  const builtIn = tableIn(fileURLToPath(new URL('view-table.json', import.meta.url)));
  return [...builtIn.filter(({ name }) => names.includes(name)), ...foreign];
}

function tableIn(file: string): TableEntry[] {
  try {
    return openTable(readJson(readFileSync(file), 'it'));
  } catch (error) {
    throw new UserError(`cannot use the table ${file}: ${messageOf(error)}`);
  }
}
