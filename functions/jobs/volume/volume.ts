import type { FileHandle } from 'node:fs/promises';
import { JobFailure } from '../failure.ts';
import { formatBytes } from '../sizes.ts';

/** Where a raw disk goes. Nothing is changed before `begin`. */
export interface Volume {
  /** The largest image that fits, in bytes. */
  readonly capacity: number;
  /** What the claim promises. More than `capacity` when the filesystem is short of free space. */
  readonly claimed: number;
  begin(): Promise<Draft>;
}

/** A disk that is being written. It ends with `commit` or `discard`. */
export interface Draft {
  /** For qemu-img to write to. */
  readonly path: string;
  readonly file: FileHandle;
  /** Writes from the first byte on, and resolves with the count. */
  write(chunks: AsyncIterable<Buffer>): Promise<number>;
  /** Makes the disk durable and visible, and resolves with its final size. */
  commit(imageBytes: number): Promise<number>;
  discard(): Promise<void>;
}

/** Free space can come back, as on a shared filesystem. A claim that is too small stays so. */
export function tooLarge(needed: number, { capacity, claimed }: Volume, { atLeast = false } = {}): JobFailure {
  const needs = `DataVolume too small to contain image: it needs ${atLeast ? 'at least ' : ''}${formatBytes(needed)}`;
  return needed <= claimed
    ? new JobFailure('NoSpace', `${needs} and only ${formatBytes(capacity)} is free; free or request more storage`)
    : new JobFailure('ImageTooLarge', `${needs} and the volume holds ${formatBytes(capacity)}; request more storage`);
}

/** Resolves with the disk's size. `fill` resolves with the image's. */
export async function writeDisk(volume: Volume, fill: (draft: Draft) => Promise<number>): Promise<number> {
  const draft = await volume.begin();
  try {
    return await draft.commit(await fill(draft));
  } catch (error) {
    // The first failure is the one to report.
    await draft.discard().catch(() => undefined);
    throw error;
  } finally {
    await draft.file.close();
  }
}
