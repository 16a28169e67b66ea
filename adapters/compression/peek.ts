/**
 * Reads the first `length` bytes of `source` (fewer if it is shorter) without losing them: `stream` is all of it.
 * Read `stream` to its end or call its `return`; either closes `source`.
 */
export async function peek(
  source: AsyncIterable<Uint8Array>,
  length: number,
): Promise<{ head: Buffer; stream: AsyncIterableIterator<Buffer> }> {
  const iterator = source[Symbol.asyncIterator]();
  const held: Buffer[] = [];
  let size = 0;
  while (size < length) {
    const step = await iterator.next();
    if (step.done) break;
    held.push(asBuffer(step.value));
    size += step.value.length;
  }
  // Not a generator, whose `return` would not reach the source before the first `next`.
  const stream: AsyncIterableIterator<Buffer> = {
    [Symbol.asyncIterator]: () => stream,
    async next() {
      const value = held.shift();
      if (value) return { value };
      const step = await iterator.next();
      return step.done ? { done: true, value: undefined } : { value: asBuffer(step.value) };
    },
    async return() {
      await iterator.return?.();
      return { done: true, value: undefined };
    },
  };
  return { head: Buffer.concat(held, Math.min(size, length)), stream };
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
