/** Scratch space, for files that cannot be read from start to end: images to convert, zips and OCI archives. */
import { type FileHandle, open, rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { JobFailure } from '../failure.ts';
import { type Job, pathOf } from '../job.ts';
import { formatBytes } from '../sizes.ts';
import { draftIn, freeBytes, removeDrafts } from '../volume/drafts.ts';
import { writeSparse } from '../volume/sparse.ts';
import { isFull } from '../volume/volume.ts';

const READ_BYTES = 512 * 1024;

export interface Saved {
  readonly size: number;
  /** By default all of it. */
  read(from?: number, length?: number): AsyncIterable<Buffer>;
}

export class ScratchFile {
  #size = 0;

  private constructor(
    readonly path: string,
    private readonly file: FileHandle,
    private readonly free: number,
  ) {}

  /** `purpose` finishes the sentence "scratch space is needed to ...". */
  static async create(job: Job, { scratch }: { scratch?: boolean }, purpose: string): Promise<ScratchFile> {
    if (!scratch) throw new JobFailure('ScratchSpaceRequired', `scratch space is needed to ${purpose}`);
    const directory = resolve(pathOf(job, 'scratch'));
    // That takes the name of a file that is still being read, such as the zip around an image, but not its bytes.
    await removeDrafts(directory);
    const path = draftIn(directory);
    return new ScratchFile(path, await open(path, 'wx+', 0o600), await freeBytes(directory));
  }

  async append(chunks: AsyncIterable<Buffer>, expected: number | undefined): Promise<Saved> {
    const start = this.#size;
    try {
      const size = await writeSparse(this.file, chunks, 'skip', { start });
      await this.file.truncate((this.#size += size));
      return { size, read: (from = 0, length = size) => this.#read(start + from, length) };
    } catch (error) {
      if (!isFull(error)) throw error;
      const needed = expected === undefined ? 'the image' : `an image of ${formatBytes(expected)}`;
      throw new JobFailure('NoSpace', `scratch space of ${formatBytes(this.free)} is too small for ${needed}`);
    }
  }

  async remove(): Promise<void> {
    await this.file.close();
    await rm(this.path, { force: true });
  }

  async *#read(start: number, length: number): AsyncGenerator<Buffer, void> {
    for (let done = 0; done < length;) {
      const buffer = Buffer.allocUnsafe(Math.min(READ_BYTES, length - done));
      const { bytesRead } = await this.file.read(buffer, 0, buffer.length, start + done);
      if (bytesRead === 0) throw new Error('a file in scratch space has shrunk');
      done += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }
}
