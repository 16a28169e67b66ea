import { CompressionError, corrupt } from './errors.ts';
import type { Stepper } from './stepper.ts';

// zstddec supplies the reference decoder as WebAssembly. Its JavaScript wrapper takes no asynchronous input and
// ignores error codes, so we call the C interface ourselves.
interface Libzstd {
  memory: { buffer: ArrayBuffer };
  malloc(size: number): number;
  ZSTD_createDCtx(): number;
  ZSTD_decompressStream(context: number, output: number, input: number): number;
}

declare const WebAssembly: { instantiate(module: object, imports: object): Promise<{ exports: Libzstd }> };

const BUFFER_BYTES = 128 * 1024;
const WINDOW_TOO_LARGE = -16;
const DETAILS: Record<number, string> = {
  [-10]: 'other data follows its end',
  [-22]: 'its checksum does not match',
  [-32]: 'it needs a dictionary',
};

let compiled: Promise<object> | undefined;

async function compile(): Promise<object> {
  const { ZSTDDecoder } = await import('zstddec/stream');
  return new Promise((resolve, reject) => {
    const decoder = new ZSTDDecoder();
    decoder._init = ({ module }: { module: object }) => resolve(module);
    decoder.init().catch(reject);
  });
}

/** Each stream has an instance of its own, so its window is freed with it. */
export async function createZstdStepper(): Promise<Stepper> {
  const imports = { env: { emscripten_notify_memory_growth: () => undefined } };
  const { exports: zstd } = await WebAssembly.instantiate(await (compiled ??= compile()), imports);
  const context = zstd.ZSTD_createDCtx();
  const inputAt = zstd.malloc(BUFFER_BYTES);
  const outputAt = zstd.malloc(BUFFER_BYTES);
  // A ZSTD_inBuffer and a ZSTD_outBuffer, each three words: address, size, position.
  const cursorsAt = zstd.malloc(24);
  const cursors = (): Uint32Array => new Uint32Array(zstd.memory.buffer, cursorsAt, 6);
  let betweenFrames = false;

  return {
    format: 'zstd',
    finish: () => betweenFrames,
    step(input) {
      const offered = input.copy(new Uint8Array(zstd.memory.buffer, inputAt, BUFFER_BYTES));
      cursors().set([inputAt, offered, 0, outputAt, BUFFER_BYTES, 0]);
      const result = zstd.ZSTD_decompressStream(context, cursorsAt + 12, cursorsAt);
      if (result === WINDOW_TOO_LARGE) {
        throw new CompressionError('Unsupported', 'the zstd window is over 128 MiB; compress with --long=27 or less');
      }
      if (result < 0) throw corrupt('zstd', DETAILS[result]);
      const [, , consumed = 0, , , produced = 0] = cursors();
      if (consumed > 0 || produced > 0) betweenFrames = result === 0;
      return { consumed, output: Buffer.from(new Uint8Array(zstd.memory.buffer, outputAt, produced)) };
    },
  };
}
