import { createGunzip } from 'node:zlib';
import { codeOf, messageOf } from '../runtime/errors.ts';
import { corrupt, truncated } from './errors.ts';

const OUTPUT_BYTES = 128 * 1024;

export async function* gunzip(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const inflater = createGunzip({ chunkSize: OUTPUT_BYTES });
  const closed = new Promise<void>((resolve) => inflater.once('close', resolve));
  let sourceFailure: { error: unknown } | undefined;

  async function feed(): Promise<void> {
    let offered = 0;
    for await (const chunk of source) {
      const start = offered;
      offered += chunk.length;
      if (inflater.bytesWritten === start) await write(chunk);
      if (inflater.errored) return;
      // zlib stops for good at a zero byte after a member. Padding is fine; anything else would be lost.
      const unread = chunk.subarray(Math.max(0, inflater.bytesWritten - start));
      if (unread.some((byte) => byte !== 0)) throw corrupt('gzip', 'other data follows its end');
    }
    inflater.end();
  }

  function write(chunk: Buffer): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        inflater.off('close', done);
        resolve();
      };
      inflater.once('close', done).write(chunk, done);
    });
  }

  const feeding = feed().catch((error: unknown) => {
    sourceFailure = { error };
    inflater.destroy();
  });
  try {
    yield* inflater.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
    await feeding;
  } catch (error) {
    if (!sourceFailure) throw codeOf(error) === 'Z_BUF_ERROR' ? truncated('gzip') : corrupt('gzip', messageOf(error));
  } finally {
    inflater.on('error', () => undefined).destroy(new Error('no longer read'));
    await closed;
  }
  if (sourceFailure) throw sourceFailure.error;
}
