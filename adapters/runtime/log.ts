type Fields = Readonly<Record<string, string | number | boolean | undefined>>;
type Level = 'info' | 'warn' | 'error';

/** Messages are fixed text; whatever varies goes in the fields. */
export interface Log extends Record<Level, (message: string, fields?: Fields) => void> {
  /** A log that adds `fields` to every line. */
  with(fields: Fields): Log;
}

interface Output {
  write(line: string): unknown;
  isTTY?: boolean;
}

/** Writes text to a terminal, and JSON lines to anything else. */
export function createLog(output: Output = process.stderr, shared: Fields = {}): Log {
  const format = output.isTTY ? asText : asJson;
  const at = (level: Level) => (message: string, fields?: Fields) => {
    output.write(`${format(level, message, { ...shared, ...fields })}\n`);
  };
  return {
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
    with: (fields) => createLog(output, { ...shared, ...fields }),
  };
}

export const silentLog: Log = createLog({ write: () => undefined });

function asJson(level: Level, message: string, fields: Fields): string {
  return JSON.stringify({ time: new Date().toISOString(), level, msg: message, ...fields });
}

function asText(level: Level, message: string, fields: Fields): string {
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined && value !== '')
    .map(([name, value]) => `${name}=${/^[!-~]+$/.test(String(value)) ? String(value) : JSON.stringify(value)}`);
  return [new Date().toTimeString().slice(0, 8), level.padEnd(5), message, ...pairs].join(' ');
}
