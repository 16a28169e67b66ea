import pMap from 'p-map';
import type { KubeObject } from '../kubernetes/objects.ts';
import { namedTargets, type Reconciler, type ReflexFunction } from './function.ts';
import { reconcilePatiently } from './reconcile.ts';
import { scan } from './listing.ts';
import { Reader } from './reader.ts';
import { type Runtime, Session } from './session.ts';
import { keyValues, parse } from './view.ts';
import { isSettled, keyOf, OUTCOMES, type Ref, type Reply, subjectOf, type Write } from './wire.ts';

const CONCURRENCY = 8;
const MAX_LISTED = 200;

export interface SweepReport {
  readonly counts: Record<Reply['outcome'], number>;
  readonly unsettled: readonly (Pick<Reply, 'outcome' | 'reason' | 'message'> & { readonly target: string })[];
  /** Only in a dry run. */
  readonly writes?: readonly Write[];
  readonly effects?: readonly { readonly target: string; readonly name: string }[];
}

/** One reconcile of each of a function's targets, the absent ones included. `onlyDue` leaves out what a reconciler says is not. */
export async function sweep(
  fn: ReflexFunction,
  runtime: Runtime,
  dryRun = false,
  onlyDue = false,
): Promise<SweepReport> {
  const counts = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0])) as SweepReport['counts'];
  const unsettled: SweepReport['unsettled'][number][] = [];
  const writes: Write[] = [];
  const effects: { target: string; name: string }[] = [];
  for (const reconciler of fn.reconcilers) {
    const pass = async ([subject, target]: [string, Ref]): Promise<void> => {
      const reply = await reconcilePatiently(fn, runtime, { reconciler, target, dryRun });
      const { outcome, reason, message } = reply;
      counts[outcome]++;
      if (!isSettled(reply) && unsettled.length < MAX_LISTED)
        unsettled.push({ target: subject, outcome, reason, message });
      if (!dryRun) return;
      writes.push(...reply.writes);
      effects.push(...(reply.effects ?? []).map((name) => ({ target: subject, name })));
    };
    await pMap(await targetsOf(reconciler, readerFor(fn, runtime), onlyDue), pass, { concurrency: CONCURRENCY });
  }
  return { counts, unsettled, ...(dryRun && { writes }), ...(effects.length > 0 && { effects }) };
}

/** Whether `target` is in the reconciler's view, or named by something that is. */
export async function isTarget(
  fn: ReflexFunction,
  runtime: Runtime,
  reconciler: Reconciler,
  target: Ref,
): Promise<boolean> {
  const reader = readerFor(fn, runtime);
  if (await reader.get(reconciler.target, target)) return true;
  const subject = subjectOf({ kind: reconciler.target.kind, ...target });
  for await (const named of namedTargetsOf(reconciler, reader)) {
    if (subjectOf({ kind: reconciler.target.kind, ...named }) === subject) return true;
  }
  return false;
}

async function targetsOf(reconciler: Reconciler, reader: Reader, onlyDue: boolean): Promise<Map<string, Ref>> {
  const targets = new Map<string, Ref>();
  const add = ({ namespace, name }: Ref): unknown =>
    targets.set(subjectOf({ kind: reconciler.target.kind, namespace, name }), { namespace, name });
  const resting = new Set<string>();
  for await (const whole of scan(reader, reconciler.target)) {
    if (!onlyDue || isDue(reconciler, whole, reader.session.now)) add(whole.metadata);
    else resting.add(keyOf(whole.metadata));
  }
  for await (const named of namedTargetsOf(reconciler, reader)) if (!resting.has(keyOf(named))) add(named);
  return targets;
}

/** One that cannot be judged gets a reconcile, which reports why. */
function isDue(reconciler: Reconciler, whole: KubeObject, now: Date): boolean {
  try {
    return reconciler.isDue?.(parse(reconciler.target, whole), now) ?? true;
  } catch {
    return true;
  }
}

async function* namedTargetsOf({ target, namedBy = [] }: Reconciler, reader: Reader): AsyncGenerator<Ref> {
  const { systemNamespace } = reader.session.runtime.settings;
  for (const namer of namedBy) {
    for await (const object of scan(reader, namer.view)) {
      const valuesOf = (key: string): string[] => keyValues(namer.view, key, object);
      yield* namedTargets(namer, target, { namespace: object.metadata.namespace, valuesOf }, systemNamespace);
    }
  }
}

function readerFor(fn: ReflexFunction, runtime: Runtime): Reader {
  return new Reader(new Session(fn, runtime, AbortSignal.timeout(fn.deadlineSeconds * 1000), true), true);
}
