import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Agent, request } from 'node:https';
import { afterTest } from './cleanup.js';

/**
 * A loopback proxy in front of the real API server, until the current test ends. It lists each request in `requests`,
 * and first shows it to `intercept`, which may delay it, or answer or break it and return true.
 */
export async function startProxy(cluster, kubeconfig = cluster.kubeconfig) {
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const agent = new Agent({
    keepAlive: true,
    ca: Buffer.from(config.clusters[0].cluster['certificate-authority-data'], 'base64'),
  });
  const proxy = { requests: [], connections: 0, intercept: () => false };

  const server = createServer(async (incoming, response) => {
    const url = new URL(incoming.url, cluster.plane.url);
    const { method, headers } = incoming;
    const seen = {
      method,
      headers,
      url,
      path: url.pathname,
      isWatch: url.searchParams.has('watch'),
      response,
      at: Date.now(),
    };
    proxy.requests.push(seen);
    if ((await proxy.intercept(seen)) === true) return;
    const outgoing = request(url, { method, agent, headers: { ...headers, host: url.host } }, (answer) => {
      // The server has acted by now, so this is where a lost response is staged.
      if (seen.loseResponse?.(answer.statusCode)) return response.destroy();
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      Object.assign(seen, {
        status: answer.statusCode,
        freeze: () => answer.unpipe(response),
        thaw: () => answer.pipe(response),
      });
      answer.on('error', () => response.destroy()).pipe(response);
    });
    outgoing.on('error', () => response.destroy());
    response.on('close', () => {
      seen.isClosed = true;
      if (!response.writableFinished) outgoing.destroy();
    });
    incoming.pipe(outgoing);
  });
  server.on('connection', () => proxy.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });

  const address = `http://127.0.0.1:${server.address().port}`;
  proxy.kubeconfig = cluster.kubeconfigWith({ user: config.users[0].user, cluster: { server: address } });
  return proxy;
}

/** Answers an intercepted request as the API server would refuse it. */
export function refuse({ response }, code, { reason, message = `refused with ${code}`, headers } = {}) {
  response.writeHead(code, { 'content-type': 'application/json', ...headers });
  response.end(
    JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message, details: {} }),
  );
  return true;
}
