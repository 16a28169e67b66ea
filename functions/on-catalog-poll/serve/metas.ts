import type { FileHandle } from 'node:fs/promises';
import type { Meta } from '../convert/index.ts';

/** In the order of a `Meta`. */
const PARAMETERS = ['schema', 'package', 'name'] as const;
const READ_BYTES = 256 * 1024;

export type Filter = Partial<Record<(typeof PARAMETERS)[number], string>>;

interface Span {
  readonly start: number;
  end: number;
}

/** What the query in `url` asks for; undefined if it has an unknown parameter. */
export function filterOf(url: string): Filter | undefined {
  const query = new URLSearchParams(/\?.*/.exec(url)?.[0]);
  if ([...query.keys()].some((key) => !PARAMETERS.some((known) => known === key))) return undefined;
  return Object.fromEntries(PARAMETERS.map((key) => [key, query.get(key)] as const).filter(([, value]) => value));
}

/** The runs of bytes that hold the matching lines. */
export function spansOf(metas: readonly Meta[], filter: Filter): Span[] {
  const spans: Span[] = [];
  let start = 0;
  for (const meta of metas) {
    const end = start + meta[3];
    if (PARAMETERS.every((key, at) => filter[key] === undefined || filter[key] === meta[at])) {
      const last = spans.at(-1);
      if (last?.end === start) last.end = end;
      else spans.push({ start, end });
    }
    start = end;
  }
  return spans;
}

export async function* readSpans(file: FileHandle, spans: readonly Span[]): AsyncGenerator<Buffer> {
  for (const { start, end } of spans) {
    for (let position = start; position < end; position += READ_BYTES) {
      const buffer = Buffer.allocUnsafe(Math.min(READ_BYTES, end - position));
      const { bytesRead } = await file.read(buffer, 0, buffer.length, position);
      if (bytesRead < buffer.length) throw new Error('the stored catalog is shorter than its index');
      yield buffer;
    }
  }
}
