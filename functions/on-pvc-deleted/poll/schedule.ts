/**
 * Schedules as CDI spells them. Croner does the calendar, but has a dialect of its own: it takes `L`, `#`, seconds and
 * a weekday 7, and refuses `7/12` and `*` with a large step. So it is handed plain lists.
 */
import { Cron as Calendar } from 'croner';

const MAX_LENGTH = 1024;

/** The first tick after `time`, if there is one. Times are milliseconds since 1970. */
export type Schedule = (time: number) => number | undefined;

interface Field {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  readonly words?: readonly string[];
}

const FIELDS: readonly Field[] = [
  { name: 'minute', min: 0, max: 59 },
  { name: 'hour', min: 0, max: 23 },
  { name: 'day', min: 1, max: 31 },
  { name: 'month', min: 1, max: 12, words: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { name: 'weekday', min: 0, max: 6, words: 'sun mon tue wed thu fri sat'.split(' ') },
];

const SHORTHANDS = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);

const UNIT_SECONDS: Readonly<Record<string, number>> = { h: 3600, m: 60, s: 1, ms: 1e-3, ns: 1e-9 };
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(h|ms|m|s|[uµμ]s|ns)/gy;
/** As far as Go's durations reach. */
const MAX_DURATION_SECONDS = 2 ** 63 / 1e9;

/** `undefined` for the empty schedule, which never polls. Throws if it is wrong, saying how. */
export function parseSchedule(text: string): Schedule | undefined {
  if (text === '') return undefined;
  if (text.length > MAX_LENGTH) throw new Error(`it is longer than ${MAX_LENGTH} characters`);
  const words = text.split(/\s+/).filter(Boolean);
  const zone = /^(?:CRON_)?TZ=(.*)$/.exec(words[0] ?? '')?.[1];
  const timezone = zone === undefined ? undefined : checkedZone(zone);
  const [first = '', ...rest] = zone === undefined ? words : words.slice(1);
  if (first === '@every') {
    const seconds = secondsIn(rest.join(' '));
    return (time) => (Math.floor(time / 1000) + seconds) * 1000;
  }
  const calendar = new Calendar(patternOf([first, ...rest].join(' ')), { timezone });
  return (time) => calendar.nextRun(new Date(time))?.getTime();
}

function checkedZone(zone: string): string | undefined {
  if (zone === 'Local') return undefined;
  try {
    return new Intl.DateTimeFormat('en', { timeZone: zone || 'UTC' }).resolvedOptions().timeZone;
  } catch {
    throw new Error(`${JSON.stringify(zone)} is not a time zone, such as Europe/Berlin`);
  }
}

function secondsIn(duration: string): number {
  const parts = [...duration.matchAll(DURATION_PART)];
  const seconds = parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (UNIT_SECONDS[unit] ?? 1e-6), 0);
  if (!duration || parts.map(([part]) => part).join('') !== duration || seconds > MAX_DURATION_SECONDS) {
    throw new Error('@every needs a duration in h, m and s, such as 1h30m');
  }
  return Math.max(1, Math.floor(seconds));
}

function patternOf(text: string): string {
  const shorthand = SHORTHANDS.get(text);
  if (shorthand) return shorthand;
  if (text.startsWith('@'))
    throw new Error(`after @ must come one of every, ${[...SHORTHANDS.keys()].join(', ').replaceAll('@', '')}`);
  const fields = text.split(' ').filter(Boolean);
  if (fields.length !== FIELDS.length) {
    throw new Error(`it has ${fields.length} fields, and needs 5: ${FIELDS.map(({ name }) => name).join(', ')}`);
  }
  return FIELDS.map((field, at) => listOf(field, fields[at] ?? '')).join(' ');
}

/** A bare `*` stays one: if day and weekday are both anything else, either may match. */
function listOf(field: Field, text: string): string {
  const items = text.split(',').filter(Boolean);
  const values = new Set((items.length > 0 ? items : [text]).flatMap((item) => valuesOf(field, item)));
  return items.some((item) => /^[*?](\/0*1)?$/.test(item)) ? '*' : [...values].join(',');
}

function valuesOf({ name, min, max, words = [] }: Field, item: string): number[] {
  const refuse = (why: string): never => {
    throw new Error(`the ${name} ${JSON.stringify(item)} ${why}`);
  };
  const valueOf = (word: string): number => {
    const value = /^\d+$/.test(word) ? Number(word) : min + words.indexOf(word.toLowerCase());
    const named = words.length > 0 ? `, or ${words[0] ?? ''} to ${words.at(-1) ?? ''}` : '';
    return value >= min && value <= max ? value : refuse(`must be ${min} to ${max}${named}`);
  };
  const [, from, to, step] =
    /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(item) ??
    refuse('is not a value, a range or *, with or without /step');
  const first = from === undefined ? min : valueOf(from);
  const last = to === undefined ? (from === undefined || step ? max : first) : valueOf(to);
  const stride = Number(step ?? 1);
  if (first > last) refuse('must run upwards');
  if (stride === 0) refuse('has a step of 0');
  return Array.from({ length: last - first + 1 }, (_, at) => first + at).filter(
    (each) => (each - first) % stride === 0,
  );
}
