import type { IncomingMessage } from 'node:http';
import { HttpError } from './errors.ts';
import type { Watchdog } from './watchdog.ts';

/** Holds a connection until `body` is read or left, or `read` or `discard` is called. */
export interface HttpResponse {
  readonly status: number;
  /** Where the answer came from, after redirects. Its query may hold a signature: do not show it. */
  readonly url: URL;
  header(name: string): string | undefined;
  /** The bytes as served, readable once. Fails if they are cut off or stall; a slow reader is not a stall. */
  readonly body: AsyncIterable<Buffer>;
  /** The whole body, or the error `TooLarge`. */
  read(maxBytes: number): Promise<Buffer>;
  discard(): void;
}

export function responseOf(url: URL, message: IncomingMessage, watchdog: Watchdog): HttpResponse {
  const chunks = (message as AsyncIterable<Buffer>)[Symbol.asyncIterator]();
  // Not a generator, whose `return` would wait behind a read from a stalled server.
  const body: AsyncIterableIterator<Buffer> = {
    [Symbol.asyncIterator]: () => body,
    async next() {
      const step = await watchdog.wait(url.host, chunks.next());
      if (step.done) watchdog.close();
      return step;
    },
    return() {
      watchdog.close();
      return Promise.resolve({ done: true, value: undefined });
    },
  };
  return {
    status: message.statusCode ?? 0,
    url,
    body,
    header: (name) => message.headers[name.toLowerCase()]?.toString(),
    discard: () => watchdog.close(),
    async read(maxBytes) {
      const parts: Buffer[] = [];
      let size = 0;
      for await (const chunk of body) {
        size += chunk.length;
        if (size > maxBytes) throw new HttpError('TooLarge', `${url.host} sent more than ${maxBytes} bytes`);
        parts.push(chunk);
      }
      return Buffer.concat(parts);
    },
  };
}
