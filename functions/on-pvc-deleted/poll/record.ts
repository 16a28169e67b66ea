/** When a cron may next ask its registry, and how the last request went. */
import type { Cluster } from '../../../adapters/reconciler/index.ts';
import { RECORD } from '../names.ts';
import { readRecord, timeIn, writtenRecord } from '../records.ts';
import { Cron } from '../views.ts';

export const MIN_INTERVAL_MS = 60_000;

export interface PollRecord {
  /** No request is made before this. */
  readonly notBefore?: string;
  /** A request is under way, or its pass died. */
  readonly isOpen?: boolean;
  /** How many requests in a row have failed, and what the last one said. */
  readonly failures?: number;
  readonly message?: string;
}

export function pollRecordOf(cron: Cron): PollRecord {
  const { notBefore, isOpen, failures, message } = readRecord(cron.metadata.annotations?.[RECORD.poll]);
  return {
    ...(timeIn(notBefore) !== undefined && { notBefore: notBefore as string }),
    ...(isOpen === true && { isOpen }),
    ...(typeof failures === 'number' && failures > 0 && typeof message === 'string' && { failures, message }),
  };
}

export function pollNote(record: PollRecord): Record<string, string> {
  return { [RECORD.poll]: writtenRecord(record) };
}

export function hasTurn(cron: Cron, now: number): boolean {
  return (timeIn(pollRecordOf(cron).notBefore) ?? 0) <= now;
}

/** Written ahead of the request, so that of two passes only one makes it, and a pass that dies has still counted. */
export function takeTurn(cluster: Cluster, cron: Cron): Promise<Cron> {
  const notBefore = new Date(Date.now() + MIN_INTERVAL_MS).toISOString();
  const annotations = pollNote({ ...pollRecordOf(cron), notBefore, isOpen: true });
  return cluster.patch(Cron, cron, { metadata: { annotations } });
}
