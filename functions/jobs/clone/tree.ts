/** Copies all of a Filesystem volume. Names are bytes, since they need not be UTF-8. */
import type { BigIntStats } from 'node:fs';
import { chmod, link, lstat, lutimes, mkdir, open, readdir, readlink, rmdir, symlink, unlink } from 'node:fs/promises';
import type { Job } from '../job.ts';
import { progressOf } from '../progress.ts';
import { syncDirectory } from '../volume/drafts.ts';
import { DISK_NAME, shareWithQemu } from '../volume/filesystem.ts';
import { writeSparse, type Zeros } from '../volume/sparse.ts';
import { chunksOf, fromSource, openSource } from './files.ts';

/** What a file system keeps at its root for itself. */
const NOT_DATA = ['lost+found', '.snapshot', '.zfs'];
const SLASH = Buffer.from('/');

interface Copy {
  readonly job: Job;
  readonly zeros: Zeros;
  /** Where each file with several names was first copied to, by inode. */
  readonly copies: Map<bigint, Buffer>;
  readonly report: (bytes: number) => void;
  readonly totals: Totals;
}

export interface Totals {
  files: number;
  bytes: number;
  /** Devices, pipes and sockets, which hold no data. */
  skipped: number;
}

/** Whatever an earlier attempt left in `to` is removed first. */
export async function copyTree(job: Job, from: string, to: string, zeros: Zeros): Promise<Totals> {
  const [source, target] = [Buffer.from(from), Buffer.from(to)];
  for (const name of await dataIn(target)) await remove(inside(target, name));
  const totals = { files: 0, bytes: 0, skipped: 0 };
  const copy = {
    job,
    zeros,
    copies: new Map<bigint, Buffer>(),
    report: progressOf(job.log, 'copy', undefined),
    totals,
  };
  for (const name of await fromSource('the top folder', dataIn(source))) {
    await copyEntry(copy, inside(source, name), inside(target, name), name.toString());
  }
  await syncDirectory(to);
  return totals;
}

async function copyEntry(copy: Copy, from: Buffer, to: Buffer, label: string): Promise<void> {
  copy.job.signal.throwIfAborted();
  const stats = await fromSource(label, lstat(from, { bigint: true }));
  if (stats.isDirectory()) await copyFolder(copy, from, to, label);
  else if (stats.isSymbolicLink()) await symlink(await readlink(from, 'buffer'), to);
  else if (stats.isFile()) await copyFile(copy, { from, to, label }, stats);
  else copy.totals.skipped++;
  // A share with fixed modes may refuse. The bytes are what counts.
  if (!stats.isSymbolicLink() && label !== DISK_NAME)
    await chmod(to, Number(stats.mode) & 0o777).catch(() => undefined);
  await lutimes(to, stats.atime, stats.mtime).catch(() => undefined);
}

async function copyFolder(copy: Copy, from: Buffer, to: Buffer, label: string): Promise<void> {
  await mkdir(to);
  for (const name of await fromSource(label, readdir(from, 'buffer'))) {
    await copyEntry(copy, inside(from, name), inside(to, name), `${label}/${name.toString()}`);
  }
  await syncDirectory(to);
}

async function copyFile(
  copy: Copy,
  { from, to, label }: { from: Buffer; to: Buffer; label: string },
  stats: BigIntStats,
): Promise<void> {
  const first = copy.copies.get(stats.ino);
  if (first) return link(first, to);
  if (stats.nlink > 1) copy.copies.set(stats.ino, to);
  const size = Number(stats.size);
  const source = await openSource(from, label);
  const file = await open(to, 'wx', 0o600);
  try {
    await writeSparse(file, counting(copy, chunksOf(source, size, copy.job.signal)), copy.zeros);
    await file.truncate(size);
    if (label === DISK_NAME) await shareWithQemu(file);
    await file.sync();
    copy.totals.files++;
  } finally {
    await Promise.all([source.close(), file.close()]);
  }
}

async function* counting({ totals, report }: Copy, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    report((totals.bytes += chunk.length));
    yield chunk;
  }
}

/** Unlike `rm`, it also gets into a folder that was copied as read-only. */
async function remove(path: Buffer): Promise<void> {
  if (!(await lstat(path)).isDirectory()) return unlink(path);
  await chmod(path, 0o700).catch(() => undefined);
  for (const name of await readdir(path, 'buffer')) await remove(inside(path, name));
  await rmdir(path);
}

async function dataIn(root: Buffer): Promise<Buffer[]> {
  return (await readdir(root, 'buffer')).filter((name) => !NOT_DATA.includes(name.toString()));
}

function inside(folder: Buffer, name: Buffer): Buffer {
  return Buffer.concat([folder, SLASH, name]);
}
