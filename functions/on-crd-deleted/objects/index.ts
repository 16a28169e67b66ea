import { failed, hasStatus, type Outcome, waiting } from '../../../adapters/reconciler/index.ts';
import { isEstablished } from '../follow.ts';
import type { Ledger } from '../ledger.ts';
import type { GuardRecord } from '../record.ts';
import type { Definition } from '../views.ts';
import { restoreObjects } from './restore.ts';
import { fillStashes } from './stash.ts';

/** Stashes what a deletion took and, unless the CRD is going, puts it back. `undefined` if nothing more can be done. */
export async function bringBackObjects(
  live: Definition,
  ledger: Ledger,
  record: GuardRecord,
): Promise<Outcome | undefined> {
  if (record.stashes.length === 0) return undefined;
  const isGoing = live.metadata.deletionTimestamp !== undefined;
  if (!isEstablished(live) && !isGoing) return notEstablished(live);
  try {
    record = await fillStashes(live, ledger, record);
  } catch (error) {
    if (hasStatus(error, 404) && error.isKindMissing)
      return isGoing ? undefined : failed('NotServedYet', error.message, { event: 'none' });
    if (!hasStatus(error, 403) || error.details.kind !== live.spec?.names.plural) throw error;
    const fix = `run "reflex guard add ${ledger.crd} --objects" within five minutes of the deletion`;
    return failed('RoleMissing', `the guard may not read its objects: ${fix}`);
  }
  return isGoing || record.stashes.length === 0 ? undefined : restoreObjects(live, ledger, record);
}

function notEstablished({ status }: Definition): Outcome {
  const refusal = status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False');
  const message = `its objects follow once it is established${refusal ? `, but ${refusal.message ?? ''}` : ''}`;
  return waiting('NotEstablished', message, { event: refusal ? 'Warning' : 'none' });
}
