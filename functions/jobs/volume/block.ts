import { type FileHandle, open } from 'node:fs/promises';
import type { Job } from '../job.ts';
import { MIB } from '../sizes.ts';
import { writeSparse, zeroBytes } from './sparse.ts';
import type { Volume } from './volume.ts';

/** Old partition tables and signatures lie at the ends. Reading all of a large device would take hours. */
const CLEARED_AT_EACH_END = 1024 * MIB;

/** The image is the device's own bytes. The device may hold old data, so no zero is taken for granted. */
export async function blockVolume(job: Job, path: string, options: { preallocation?: boolean }): Promise<Volume> {
  const zeros = options.preallocation ? 'write' : 'clear';
  const capacity = await measure(path);
  return {
    capacity,
    claimed: capacity,
    async begin() {
      const file = await open(path, 'r+');
      const zero = (from: number, to: number): Promise<number> =>
        writeSparse(file, zeroBytes(to - from, job.signal), zeros, from);
      return {
        path,
        file,
        write: (chunks) => writeSparse(file, chunks, zeros),
        async commit(imageBytes) {
          const nearEnd = options.preallocation ? capacity : Math.min(capacity, imageBytes + CLEARED_AT_EACH_END);
          await zero(imageBytes, nearEnd);
          await zero(Math.max(nearEnd, capacity - CLEARED_AT_EACH_END), capacity);
          await file.sync();
          return capacity;
        },
        // Without its first sectors, a refused image does not boot.
        async discard() {
          await writeSparse(file, zeroBytes(Math.min(MIB, capacity)), 'clear');
          await file.sync();
        },
      };
    },
  };
}

/** `stat` gives no size for a device and Node cannot seek, so this finds the first byte that cannot be read. */
export async function measure(path: string): Promise<number> {
  const file = await open(path, 'r');
  try {
    let [low, high] = [0, 2 ** 50];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if (await hasByte(file, middle)) low = middle + 1;
      else high = middle;
    }
    return low;
  } finally {
    await file.close();
  }
}

async function hasByte(file: FileHandle, position: number): Promise<boolean> {
  return (await file.read(Buffer.alloc(1), 0, 1, position)).bytesRead === 1;
}
