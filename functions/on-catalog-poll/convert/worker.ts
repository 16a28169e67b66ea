// The thread that turns a batch of documents into JSON Lines. It is an entry point of the build.
import { parentPort } from 'node:worker_threads';
import { isObject, type JsonObject } from '../../../adapters/runtime/json.ts';
import type { Limits } from '../limits.ts';
import type { Batch } from './batches.ts';
import { BadDocument, canonicalJson } from './canonical.ts';
import { type Document, documentsIn, Fault } from './documents.ts';

/** What `/metas` selects a line by, and the line's length in bytes. */
export type Meta = readonly [schema: string, packageName: string, name: string, length: number];

export interface Converted {
  readonly bytes: Uint8Array<ArrayBuffer>;
  readonly metas: readonly Meta[];
}

export interface Refused {
  /** The index of the piece at fault. */
  readonly piece: number;
  readonly offset: number;
  readonly lines: number;
  readonly message: string;
}

parentPort?.on('message', (batch: Batch) => {
  const result = convertBatch(batch);
  parentPort?.postMessage(result, 'bytes' in result ? [result.bytes.buffer] : []);
});

function convertBatch({ pieces, bytes, limits }: Batch): Converted | Refused {
  const metas: Meta[] = [];
  let output = Buffer.allocUnsafeSlow(bytes.length);
  let written = 0;
  let start = bytes.byteOffset;
  for (const [index, piece] of pieces.entries()) {
    try {
      for (const document of documentsIn(Buffer.from(bytes.buffer, start, piece.length), piece.offset === 0, limits)) {
        const { json, keys } = convertDocument(document, limits);
        const length = Buffer.byteLength(json) + 1;
        output = withRoom(output, written + length);
        output.write(json, written);
        written += length;
        output.write('\n', written - 1);
        metas.push([...keys, length]);
      }
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      return { piece: index, offset: error.offset, lines: error.lines, message: error.message };
    }
    start += piece.length;
  }
  return { bytes: output.subarray(0, written), metas };
}

function withRoom(buffer: Buffer<ArrayBuffer>, needed: number): Buffer<ArrayBuffer> {
  if (needed <= buffer.length) return buffer;
  const larger = Buffer.allocUnsafeSlow(Math.max(needed, buffer.length * 2));
  buffer.copy(larger);
  return larger;
}

function convertDocument(document: Document, limits: Limits): { json: string; keys: [string, string, string] } {
  const { value, offset, length } = document;
  try {
    if (!isObject(value)) {
      if (Array.isArray(value))
        throw new BadDocument('expected an object, found a list; write its items one after another');
      throw new BadDocument(`expected an object, found a ${typeof value}; list other files in .indexignore`);
    }
    const size = Math.min(length * limits.aliasGrowth, limits.documentBytes);
    return { keys: metaKeys(value), json: canonicalJson(value, { depth: limits.depth, size }) };
  } catch (error) {
    throw error instanceof BadDocument ? new Fault(error.message, offset) : error;
  }
}

function metaKeys(object: JsonObject): [string, string, string] {
  const spellings = new Map<string, string>();
  for (const key of Object.keys(object)) {
    const folded = key.toUpperCase().toLowerCase();
    const other = spellings.get(folded);
    if (other !== undefined) throw new BadDocument(`the keys "${other}" and "${key}" differ only by case`);
    spellings.set(folded, key);
  }
  const text = (name: string): string => {
    const key = spellings.get(name);
    const value = key === undefined ? '' : object[key];
    if (typeof value !== 'string') throw new BadDocument(`"${name}" must be a string; put its value in quotes`);
    return value;
  };
  return [text('schema'), text('package'), text('name')];
}
