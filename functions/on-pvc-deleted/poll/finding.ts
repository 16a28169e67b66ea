import type { Outcome } from '../../../adapters/reconciler/index.ts';
import type { Cron } from '../views.ts';

/** What one look at a source showed. `cron` is the cron after any write that the look made. */
export type Finding = { readonly cron: Cron } & (
  | { readonly is: 'found'; readonly digest: string; readonly streamReference?: string }
  /** A request was made, and failed. */
  | { readonly is: 'failed'; readonly message: string; readonly retryAfterSeconds?: number }
  /** The poll stays due, and `outcome` says what it waits for. */
  | { readonly is: 'held'; readonly outcome: Outcome }
  /** Nothing was looked at. */
  | { readonly is: 'early' }
);
