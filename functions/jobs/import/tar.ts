import { extract, type Header } from 'tar-stream';
import { isObject } from '../../../adapters/runtime/json.ts';
import { JobFailure } from '../failure.ts';

const BLOCK = 512;

export interface TarEntry {
  readonly name: string;
  readonly type: string;
  readonly size: number;
  readonly mode: number;
  readonly modified: Date;
  readonly linkName: string;
  readonly chunks: AsyncIterable<Buffer>;
}

/** Ends only after `source` has, so the source's own checks always run. */
export async function* tarEntries(source: AsyncIterable<Buffer>): AsyncGenerator<TarEntry> {
  // The option, which its types lack, admits the headers of old tars. Their checksums are still verified.
  const archive = extract({ allowUnknownFormat: true } as Parameters<typeof extract>[0]);
  const entries = archive[Symbol.asyncIterator]();
  let sourceFailure: { error: unknown } | undefined;
  let received = 0;
  let expected = 0;

  async function feed(): Promise<void> {
    let wake = (): void => undefined;
    archive.on('drain', () => wake()).on('close', () => wake());
    for await (const chunk of source) {
      if (archive.destroying) return;
      received += chunk.length;
      if (!archive.write(chunk)) await new Promise<void>((resolve) => (wake = resolve));
    }
    archive.end(null);
  }
  function fail(error: unknown): never {
    if (sourceFailure) throw sourceFailure.error;
    if (expected === 0)
      throw new JobFailure('InvalidImage', 'contentType is archive, but the file is not a tar archive');
    throw String(error).includes('end of data') ? cutOff() : new JobFailure('InvalidImage', 'the archive is damaged');
  }

  const feeding = feed().catch((error: unknown) => {
    sourceFailure = { error };
    archive.destroy(new Error('no more input'));
  });
  try {
    for (let step = await entries.next().catch(fail); !step.done; step = await entries.next().catch(fail)) {
      const { header, offset } = step.value;
      const content = (step.value as AsyncIterable<Buffer>)[Symbol.asyncIterator]();
      const chunks = { next: () => content.next().catch(fail) };
      // The header, the content in whole blocks, and at least one block of the end mark.
      expected = offset + BLOCK + Math.ceil(header.size / BLOCK) * BLOCK + BLOCK;
      yield { ...describe(header), chunks: { [Symbol.asyncIterator]: () => chunks } };
      while (!(await chunks.next()).done);
    }
    await feeding;
    if (sourceFailure) throw sourceFailure.error;
    if (received < expected) throw cutOff();
  } finally {
    archive.destroy();
  }
}

function cutOff(): JobFailure {
  return new JobFailure('DownloadFailed', 'the tar archive is cut off');
}

function describe({ name, type, size, mode, mtime, linkname, pax }: Header): Omit<TarEntry, 'chunks'> {
  // The stored bytes of a sparse file are a map and fragments. tar-stream gives GNU's older form no type at all.
  const sparse =
    !(type as string | null) || (isObject(pax) && Object.keys(pax).some((key) => key.startsWith('GNU.sparse.')));
  const plain = type === 'contiguous-file' ? 'file' : type;
  return { name, type: sparse ? 'sparse file' : plain, size, mode, modified: mtime, linkName: linkname || '' };
}
