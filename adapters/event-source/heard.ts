import { isSettled, type Reply } from '../reconciler/wire.ts';

/** How one attempt ended: with a reply, or with the reason that there was none. */
export type Ending = { readonly reply: Reply } | { readonly lost: string };

/** The last that the event source heard of a target. Times are in milliseconds since 1970. */
export interface Heard {
  /** `lost` if no reply came. The message then says why. */
  readonly outcome: Reply['outcome'] | 'lost';
  readonly reason?: string;
  readonly message?: string;
  readonly at: number;
  readonly unsettledSince?: number;
}

export function heardOf(ending: Ending, before?: Heard): Heard {
  const at = Date.now();
  const unsettledSince = before?.unsettledSince ?? at;
  if ('lost' in ending) return { outcome: 'lost', message: ending.lost, at, unsettledSince };
  const { outcome, reason, message } = ending.reply;
  return isSettled(ending.reply) ? { outcome, reason, at } : { outcome, reason, message, at, unsettledSince };
}
