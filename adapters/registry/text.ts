/** Text as an editor may have saved it: UTF-8 with or without a byte order mark, or UTF-16 with one. */
export function decodeText(content: string | Uint8Array): string {
  if (typeof content === 'string') return content.replace(/^\uFEFF/, '');
  const mark = Buffer.from(content.subarray(0, 2)).toString('hex');
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8').decode(content);
}

/** The value of a JSON text, or undefined if it is none. */
export function parseJson(content: Uint8Array): unknown {
  try {
    return JSON.parse(decodeText(content));
  } catch {
    return undefined;
  }
}
