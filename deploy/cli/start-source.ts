import type { EventSource } from '../../adapters/event-source/source.ts';
import { Server, type Site } from '../../adapters/knative/server.ts';

/** What an event source knows is for loopback alone. If others can reach its server, that takes the next port up. */
export async function innerServerFor(server: Server): Promise<Server | undefined> {
  return server.isLoopback
    ? undefined
    : Server.listen({ host: '127.0.0.1', port: Number(new URL(server.url).port) + 1 });
}

/** Starts an event source on its servers. Returns the way to stop it. */
export function startSource(events: EventSource, site: Site, server: Server, inner?: Server): () => Promise<void> {
  const inspection = events.inspection.routes();
  inner?.serve({ ...site, routes: [inspection] });
  server.serve({
    ...site,
    routes: [...(server.isLoopback ? [inspection] : []), ...site.routes],
    unready: () => events.unready(),
  });
  events.start();
  return async () => {
    await events.stop();
    await inner?.close();
  };
}
