import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { codeOf } from '../../../adapters/runtime/errors.ts';
import { JobFailure } from '../failure.ts';
import { MIB } from '../sizes.ts';

/** A link in a tenant's volume could lead anywhere in the pod, and a pipe would never answer. */
export const NO_SURPRISES = constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** Each chunk is valid until the next is asked for. One read runs ahead of the consumer. */
export async function* chunksOf(file: FileHandle, length: number, signal: AbortSignal): AsyncGenerator<Buffer> {
  let [current, spare] = [Buffer.allocUnsafe(Math.min(length, MIB)), Buffer.allocUnsafe(Math.min(length, MIB))];
  const readAt = (position: number, into: Buffer): Promise<{ bytesRead: number }> => {
    const reading = file.read(into, 0, Math.min(into.length, length - position), position);
    // Its failure is met at the next await, if there is one.
    reading.catch(() => undefined);
    return reading;
  };
  for (let position = 0, reading = readAt(0, current); position < length; [current, spare] = [spare, current]) {
    signal.throwIfAborted();
    const { bytesRead } = await reading;
    if (bytesRead === 0) throw new JobFailure('Error', 'the source shrank while it was being copied');
    position += bytesRead;
    reading = readAt(position, spare);
    yield current.subarray(0, bytesRead);
  }
}

/** Without this, a refusal would be taken for one of the volume that is written. */
export async function fromSource<T>(what: string, reading: Promise<T>): Promise<T> {
  try {
    return await reading;
  } catch (error) {
    if (codeOf(error) !== 'EACCES' && codeOf(error) !== 'EPERM') throw error;
    const user = String(process.getuid?.());
    throw new JobFailure('Error', `UID ${user} may not read ${what} in the source; make it readable by group 107`);
  }
}

export function openSource(path: string | Buffer, what: string, flags = NO_SURPRISES): Promise<FileHandle> {
  return fromSource(what, open(path, constants.O_RDONLY | flags));
}
