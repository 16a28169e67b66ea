// Where one document ends and the next begins, found without parsing, so that one large file can be shared out.

const [TAB, NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH, OPEN, CLOSE] = Buffer.from('\t\n\r "\\{}');
const YAML_SEPARATOR = Buffer.from('\n---');
const JSON_LINE = Buffer.from('\n{');

function isSpace(byte: number | undefined): boolean {
  return byte === SPACE || byte === NEWLINE || byte === RETURN || byte === TAB;
}

export function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (isSpace(bytes[at])) at++;
  return at;
}

export function startsAsJson(bytes: Buffer): boolean {
  return bytes[skipSpace(bytes, 0)] === OPEN;
}

export function isYamlSeparator(bytes: Buffer, at: number): boolean {
  return bytes.toString('latin1', at, at + 3) === '---' && isSpace(bytes[at + 3]);
}

/** The start of the next `---` line after `from`. */
export function nextYamlDocument(bytes: Buffer, from: number): number | undefined {
  for (let at = bytes.indexOf(YAML_SEPARATOR, from); at !== -1; at = bytes.indexOf(YAML_SEPARATOR, at + 1)) {
    if (isYamlSeparator(bytes, at + 1)) return at + 1;
  }
  return undefined;
}

/**
 * The next `{` that starts a line and follows a `}`. No JSON string holds a line break, and within a value a comma
 * would stand between the two, so a document starts there. Quick, but misses documents that are laid out otherwise.
 */
export function nextJsonLine(bytes: Buffer, from: number): number | undefined {
  for (let at = bytes.indexOf(JSON_LINE, from); at !== -1; at = bytes.indexOf(JSON_LINE, at + 1)) {
    let before = at;
    while (isSpace(bytes[before])) before--;
    if (bytes[before] === CLOSE) return at + 1;
  }
  return undefined;
}

/** The end of the JSON object that starts at `from`, by counting braces. */
export function endOfJsonObject(bytes: Buffer, from: number): number | undefined {
  let depth = 0;
  let inString = false;
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === OPEN) depth++;
    else if (byte === CLOSE && --depth === 0) return at + 1;
  }
  return undefined;
}

/** The last place at which `bytes`, which start with a document, can be cut between two; 0 if there is none. */
export function lastBoundary(bytes: Buffer): number {
  const finders = startsAsJson(bytes) ? [nextJsonLine, nextYamlDocument, nextJsonObject] : [nextYamlDocument];
  for (const next of finders) {
    let last = 0;
    for (let at = next(bytes, 0); at !== undefined; at = next(bytes, at)) last = at;
    if (last > 0) return last;
  }
  return 0;
}

function nextJsonObject(bytes: Buffer, from: number): number | undefined {
  const next = skipSpace(bytes, endOfJsonObject(bytes, from) ?? bytes.length);
  return bytes[next] === OPEN ? next : undefined;
}
