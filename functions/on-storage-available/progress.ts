import { blocked, type Outcome } from '../../adapters/reconciler/index.ts';
import type { Claim } from './views.ts';

/** How far a pass got with a DataVolume. Its status follows from this alone. */
export interface Progress {
  readonly outcome: Outcome;
  /** Empty while no PVC can be made. */
  readonly phase?: string;
  /** The DataVolume's own PVC. */
  readonly claim?: Claim;
  /** The outcome is why there is no PVC, so the Bound condition tells it too. */
  readonly isRefusal?: boolean;
  /** The source's temporary objects are still wanted. So it is after `fill`, unless that says otherwise. */
  readonly isFilling?: boolean;
}

/** No PVC can be made, for the reason in `outcome`. */
export function refusal(outcome: Outcome): Progress {
  return { outcome, isRefusal: true };
}

export function invalid(message: string): Progress {
  return refusal(blocked('ErrClaimNotValid', message));
}

export function isProgress(value: object): value is Progress {
  return 'outcome' in value;
}
