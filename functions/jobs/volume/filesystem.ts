import { type FileHandle, lstat, open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { JobFailure } from '../failure.ts';
import type { Job } from '../job.ts';
import { qemuImg } from '../qemu-img.ts';
import { grownSize } from '../sizes.ts';
import { draftIn, freeBytes, removeDrafts, syncDirectory } from './drafts.ts';
import { writeSparse } from './sparse.ts';
import type { Volume } from './volume.ts';

export const DISK_NAME = 'disk.img';
/** The user and group that KubeVirt runs QEMU as. */
const QEMU_ID = 107;

interface Options {
  readonly sizeBytes: number;
  readonly filesystemOverhead: number;
  readonly preallocation?: boolean;
}

/** The image becomes disk.img by a rename, so there is a whole one or none. */
export async function filesystemVolume(job: Job, directory: string, options: Options): Promise<Volume> {
  const disk = join(directory, DISK_NAME);
  await removeDrafts(directory);
  const free = await freeBytes(directory);
  const heldByOldDisk = 512 * ((await lstat(disk).catch(() => undefined))?.blocks ?? 0);
  const capacity = Math.min(options.sizeBytes, free + heldByOldDisk);
  return {
    capacity,
    claimed: options.sizeBytes,
    async begin() {
      if (free < capacity) await rm(disk, { force: true });
      const path = draftIn(directory);
      const file = await open(path, 'wx', 0o600);
      return {
        path,
        file,
        write: (chunks) => writeSparse(file, chunks, options.preallocation ? 'write' : 'skip'),
        async commit(imageBytes) {
          const size = grownSize(imageBytes, capacity, options.filesystemOverhead);
          if (options.preallocation) await allocate(job, path, size);
          await file.truncate(size);
          await shareWithQemu(file);
          await file.sync();
          await rename(path, disk);
          await syncDirectory(directory);
          return size;
        },
        discard: () => rm(path, { force: true }),
      };
    },
  };
}

/** Hands the file to QEMU's group where the Job may. Otherwise only a mode that admits everyone admits QEMU. */
export async function shareWithQemu(file: FileHandle): Promise<void> {
  await file.chown(-1, QEMU_ID).catch(() => undefined);
  const { uid, gid } = await file.stat();
  // A share with fixed modes, such as SMB, may refuse; its mount options then decide.
  await file.chmod(uid === QEMU_ID || gid === QEMU_ID ? 0o660 : 0o666).catch(() => undefined);
}

/** Node has no fallocate. */
async function allocate(job: Job, path: string, size: number): Promise<void> {
  // qemu-img counts in sectors, and refuses to preallocate unless the file grows.
  if (Math.ceil((await lstat(path)).size / 512) * 512 >= size) return;
  const args = ['resize', '-f', 'raw', '--preallocation=falloc', path, String(size)];
  const { code, complaint } = await qemuImg(job, args, { purpose: 'preallocate a disk' });
  if (code !== 0) throw new JobFailure(/space|quota/.test(complaint) ? 'NoSpace' : 'Error', complaint);
}
