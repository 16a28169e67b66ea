/** A zip lists its files at its end, so it is read from scratch space. */
import { buffer } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import { type Entry, fromRandomAccessReaderPromise, RandomAccessReader, type ZipFile } from 'yauzl';
import { ByteReader, decompress, inflate } from '../../../adapters/compression/index.ts';
import { codeOf, messageOf } from '../../../adapters/runtime/errors.ts';
import { JobFailure } from '../failure.ts';
import type { Bundle, Download, Member } from './download.ts';
import { MAX_MEMBERS } from './pick.ts';
import type { Saved, ScratchFile } from './scratch.ts';

/** By the number of the method. bzip2, zstd and xz are told by their content. */
const DECODERS: Partial<Record<number, (stored: AsyncIterable<Buffer>) => AsyncIterable<Buffer>>> = {
  0: (stored) => stored,
  8: (stored) => inflate(new ByteReader(stored), 'zip'),
  12: decompress,
  93: decompress,
  95: decompress,
};
const METHODS: Partial<Record<number, string>> = { 9: 'Deflate64', 14: 'LZMA' };

/** yauzl's own reader throws where nothing can catch it, at an offset that no file has. */
class BoundedReader extends RandomAccessReader {
  constructor(private readonly saved: Saved) {
    super();
  }

  override read(...[into, offset, length, position, done]: Parameters<RandomAccessReader['read']>): void {
    const fill = async (): Promise<null> => {
      if (position + length > this.saved.size) throw new Error('it points past its end');
      into.set(await buffer(this.saved.read(position, length)), offset);
      return null;
    };
    fill().then(done, done);
  }
}

export async function openZip({ chunks, length }: Download, scratch: ScratchFile): Promise<Bundle> {
  const saved = await scratch.append(chunks, length);
  const members: Member[] = [];
  try {
    const zip = await fromRandomAccessReaderPromise(new BoundedReader(saved), saved.size, { autoClose: false });
    for await (const entry of zip.eachEntry()) {
      const member = { name: entry.fileName, size: entry.uncompressedSize, open: () => contentOf(entry, zip, saved) };
      if (members.push(member) > MAX_MEMBERS) break;
    }
  } catch (error) {
    refuse(error);
  }
  return { kind: 'archive', members };
}

async function* contentOf(entry: Entry, zip: ZipFile, saved: Saved): AsyncGenerator<Buffer, void> {
  const fault = (what: string): JobFailure =>
    new JobFailure('InvalidImage', `the zip's file ${JSON.stringify(entry.fileName)} ${what}`);
  const { compressionMethod: method, compressedSize, uncompressedSize } = entry;
  const decode = DECODERS[method];
  if (entry.isEncrypted()) throw fault('is encrypted');
  if (!decode) throw fault(`is compressed with ${METHODS[method] ?? `method ${method}`}; zip it with Deflate`);
  const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true }).catch(refuse);
  let [sum, size] = [0, 0];
  for await (const chunk of decode(saved.read(fileDataStart, compressedSize))) {
    if ((size += chunk.length) > uncompressedSize) throw fault('is larger than the zip says');
    sum = crc32(chunk, sum);
    yield chunk;
  }
  if (size !== uncompressedSize || sum !== entry.crc32) throw fault('is damaged: its checksum does not match');
}

function refuse(error: unknown): never {
  if (codeOf(error) === 'EIO') throw error;
  const message = messageOf(error);
  throw /^(absolute path|invalid relative path)/.test(message)
    ? new JobFailure('UnsafeImage', `the zip has a path that leads out of it (${message})`)
    : new JobFailure('InvalidImage', `the zip is damaged or cut off: ${message}`);
}
