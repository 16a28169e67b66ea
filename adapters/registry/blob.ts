import type { HttpResponse } from '../http/index.ts';
import { hashFor, verifyDigest } from './digest.ts';
import type { Endpoint } from './endpoint.ts';
import { RegistryError, retryable } from './errors.ts';
import type { Descriptor } from './manifest.ts';
import { refusal } from './refusal.ts';
import type { Remote } from './remote.ts';

/** A connection that got this far does not count as a failed attempt. */
const PROGRESS_BYTES = 1024 * 1024;

/** Streams a blob, carrying on where a broken connection stopped. It ends only once size and digest are verified. */
export async function* readBlob(
  remote: Remote,
  { digest, size }: Descriptor,
  signal: AbortSignal | undefined,
): AsyncGenerator<Buffer, void> {
  const hash = hashFor(digest);
  let received = 0;
  const accepted = (chunk: Buffer): Buffer => {
    received += chunk.length;
    if (received > size) throw retryable('DigestMismatch', `blob ${digest} is longer than its manifest says`);
    hash.update(chunk);
    return chunk;
  };

  let failures = 0;
  while (received < size) {
    const start = received;
    const response = await remote.ask((endpoint) => requestFrom(endpoint, digest, start, signal), signal);
    try {
      // A server that does not know ranges starts over.
      for await (const chunk of skipping(response.status === 206 ? 0 : start, response.body)) {
        yield accepted(chunk);
      }
      if (received < size) throw endedEarly(response, digest);
    } catch (error) {
      failures = received - start >= PROGRESS_BYTES ? 1 : failures + 1;
      await remote.pause(error, failures, signal);
    }
  }
  verifyDigest(hash, digest, 'blob');
}

async function requestFrom(
  endpoint: Endpoint,
  digest: string,
  offset: number,
  signal: AbortSignal | undefined,
): Promise<HttpResponse> {
  const headers: Record<string, string> = offset > 0 ? { range: `bytes=${offset}-` } : {};
  const response = await endpoint.request(`blobs/${digest}`, { headers, signal });
  if (response.status === 200) return response;
  if (response.status === 206 && response.header('content-range')?.startsWith(`bytes ${offset}-`)) return response;
  throw await refusal(response, `blob ${digest}`, 'BLOB_UNKNOWN');
}

async function* skipping(count: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let left = count;
  for await (const chunk of chunks) {
    if (left < chunk.length) yield chunk.subarray(left);
    left = Math.max(0, left - chunk.length);
  }
}

function endedEarly(response: HttpResponse, digest: string): RegistryError {
  if (response.status === 200 && response.header('content-length') !== undefined) {
    return retryable('DigestMismatch', `blob ${digest} is shorter than its manifest says`);
  }
  return new RegistryError('Truncated', `blob ${digest} was cut off`, { retryable: true, transient: true });
}
