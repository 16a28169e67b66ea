import { CompressionError, corrupt } from './errors.ts';
import type { Stepper } from './stepper.ts';

// xz-decompress supplies XZ Embedded as WebAssembly. Its JavaScript wrapper decodes one file at a time in a process and
// never gives memory back, so we call the C interface ourselves.
interface XzEmbedded {
  memory: { buffer: ArrayBuffer };
  create_context(): number;
  supply_input(context: number, length: number): void;
  get_next_output(context: number): number;
}

interface Library {
  XzReadableStream: { _getModuleInstance(): Promise<void>; _moduleInstance?: { exports: XzEmbedded } };
}

/** Positions of the 32-bit words in a context. */
const FIELD = { bufferSize: 0, input: 1, consumed: 2, output: 4, produced: 5 } as const;
const RESULT = { ok: 0, streamEnd: 1, overMemoryLimit: 4, notXz: 5, unknownOptions: 6 } as const;

let loading: Promise<unknown> = Promise.resolve();

/** Each stream has an instance of its own, so its dictionary is freed with it. */
function instantiate(): Promise<XzEmbedded> {
  const instance = loading.then(async () => {
    // Node, tsx and esbuild disagree on where this CommonJS module's exports go.
    const library = (await import('xz-decompress')) as unknown as Library & { default?: Library };
    const loader = (library.default ?? library).XzReadableStream;
    await loader._getModuleInstance();
    const exports = loader._moduleInstance?.exports;
    delete loader._moduleInstance;
    if (!exports) throw new Error('xz-decompress did not load its decoder');
    return exports;
  });
  loading = instance.then(() => undefined).catch(() => undefined);
  return instance;
}

export async function createXzStepper(): Promise<Stepper> {
  const xz = await instantiate();
  const context = xz.create_context();
  const fields = (): Uint32Array => new Uint32Array(xz.memory.buffer, context);
  const field = (name: keyof typeof FIELD): number => fields()[FIELD[name]] ?? 0;

  return {
    format: 'xz',
    step(input) {
      // To be supplied with no bytes tells the decoder that the file has ended.
      if (input.length > 0) {
        xz.supply_input(context, input.copy(new Uint8Array(xz.memory.buffer, field('input'), field('bufferSize'))));
      } else if (field('produced') < field('bufferSize')) {
        return { consumed: 0, output: input };
      }
      fields()[FIELD.produced] = 0;
      const result = xz.get_next_output(context);
      if (result !== RESULT.ok) throw failure(result);
      return {
        consumed: Math.min(input.length, field('consumed')),
        output: Buffer.from(new Uint8Array(xz.memory.buffer, field('output'), field('produced'))),
      };
    },
    finish() {
      xz.supply_input(context, 0);
      return xz.get_next_output(context) === RESULT.streamEnd;
    },
  };
}

function failure(result: number): CompressionError {
  switch (result) {
    case RESULT.overMemoryLimit:
      return new CompressionError('Unsupported', 'the xz dictionary is over 64 MiB; compress with xz -9 or less');
    case RESULT.unknownOptions:
      return new CompressionError('Unsupported', "xz with SHA-256 or a filter is not supported; use xz's defaults");
    default:
      return corrupt('xz', result === RESULT.notXz ? 'other data follows its end' : undefined);
  }
}
