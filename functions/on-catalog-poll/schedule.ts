import type { CatalogRecord } from './record.ts';
import type { Catalog } from './views.ts';

/** Ticks that come exactly one interval apart would otherwise find every second poll a moment short of due. */
const EARLY_SECONDS = 5;
const JITTER = 0.01;

export function isPollDue(catalog: Catalog, record: CatalogRecord, now: Date): boolean {
  if (record.generation !== catalog.metadata.generation) return true;
  const { failure } = record;
  if (failure) return !failure.blocked && !(secondsUntil(failure.notBefore, now) > 0);
  return (secondsToPoll(catalog, record, now) ?? Infinity) <= EARLY_SECONDS;
}

/** When to look again after a poll that succeeded; undefined for never. */
export function timerSeconds(catalog: Catalog, record: CatalogRecord, now: Date): number | undefined {
  const left = secondsToPoll(catalog, record, now);
  return left === undefined ? undefined : Math.ceil(Math.max(1, left) * (1 + Math.random() * JITTER));
}

/** NaN for no time. */
export function secondsUntil(time: string | undefined, now: Date): number {
  return (Date.parse(time ?? '') - now.getTime()) / 1000;
}

function secondsToPoll({ spec }: Catalog, { polledAt }: CatalogRecord, now: Date): number | undefined {
  const minutes = spec?.source?.image?.pollIntervalMinutes;
  if (minutes === undefined) return undefined;
  const ahead = secondsUntil(polledAt, now);
  // A poll recorded far in the future was timed by a wrong clock, and must not put off the next.
  return ahead > minutes * 60 ? 0 : ahead + minutes * 60;
}
