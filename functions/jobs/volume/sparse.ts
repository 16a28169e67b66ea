import type { FileHandle } from 'node:fs/promises';
import { MIB } from '../sizes.ts';

const PAGE = 4096;
const ZEROS = Buffer.alloc(MIB);
/** Unwritten pages count against the pod's memory limit. */
const FLUSH_BYTES = 64 * MIB;

/**
 * What to do with a run of zeros. `skip` suits only a new file. `clear` reads first and writes only over old data,
 * so that a thin device stays thin.
 */
export type Zeros = 'skip' | 'clear' | 'write';

/** Writes `chunks` from `start` on, in aligned blocks, and resolves with the count. Skipped zeros do not extend a file. */
export async function writeSparse(
  file: FileHandle,
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  zeros: Zeros,
  start = 0,
): Promise<number> {
  const old = Buffer.alloc(zeros === 'clear' ? MIB : 0);
  let position = start;
  let unflushed = 0;
  let flushing = Promise.resolve();
  for await (const block of inBlocks(chunks)) {
    if (zeros === 'clear') await file.read(old, 0, block.length, position);
    const needed = (from: number, to: number): boolean =>
      zeros === 'write' || !isZero(block, from, to) || (zeros === 'clear' && !isZero(old, from, to));
    for (const [from, to] of runsOf(block.length, needed)) {
      await writeFully(file, block.subarray(from, to), position + from);
      unflushed += to - from;
    }
    position += block.length;
    if (unflushed >= FLUSH_BYTES) {
      // One flush runs beside the download. Its failure is met at the next await.
      await flushing;
      (flushing = file.datasync()).catch(() => undefined);
      unflushed = 0;
    }
  }
  await flushing;
  return position - start;
}

export function* zeroBytes(length: number, signal?: AbortSignal): Generator<Buffer> {
  for (let left = length; left > 0; left -= MIB) {
    signal?.throwIfAborted();
    yield ZEROS.subarray(0, Math.min(left, MIB));
  }
}

function isZero(bytes: Buffer, from: number, to: number): boolean {
  return bytes.compare(ZEROS, 0, to - from, from, to) === 0;
}

/** The stretches of whole pages that are `needed`. */
function runsOf(length: number, needed: (from: number, to: number) => boolean): [number, number][] {
  const runs: [number, number][] = [];
  if (!needed(0, length)) return runs;
  for (let from = 0; from < length; from += PAGE) {
    const to = Math.min(from + PAGE, length);
    if (!needed(from, to)) continue;
    const last = runs.at(-1);
    if (last?.[1] === from) last[1] = to;
    else runs.push([from, to]);
  }
  return runs;
}

/** Each block is valid until the next is asked for. */
async function* inBlocks(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Buffer> {
  const block = Buffer.allocUnsafe(MIB);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length;) {
      const count = chunk.copy(block, filled, taken);
      taken += count;
      filled = (filled + count) % MIB;
      if (filled === 0) yield block;
    }
  }
  if (filled > 0) yield block.subarray(0, filled);
}

async function writeFully(file: FileHandle, bytes: Buffer, position: number): Promise<void> {
  for (let done = 0; done < bytes.length;) {
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
}
