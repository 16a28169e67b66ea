import { isObject, type JsonObject } from '../../adapters/runtime/json.ts';

const VERSION = 1;

export function writtenRecord(fields: object): string {
  return JSON.stringify({ version: VERSION, ...fields });
}

/** A record that is missing, damaged or of another version is empty. */
export function readRecord(text = ''): JsonObject {
  try {
    const record: unknown = JSON.parse(text);
    return isObject(record) && record.version === VERSION ? record : {};
  } catch {
    return {};
  }
}

/** Milliseconds since 1970, if `text` is an RFC 3339 time. */
export function timeIn(text: unknown): number | undefined {
  const time = typeof text === 'string' && /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : NaN;
  return Number.isNaN(time) ? undefined : time;
}
