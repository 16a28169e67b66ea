import type { TargetState } from '../../adapters/event-source/inspection.ts';
import { subjectOf } from '../../adapters/reconciler/wire.ts';
import { age, paint, paintOutcome, printable } from '../paint.ts';
import type { Link } from './chain.ts';

export interface Explanation {
  readonly target: string;
  readonly passes: readonly Link[];
  /** What the event source knows of the target, or why it could not be asked. */
  readonly eventSource: { readonly targets: readonly TargetState[] } | { readonly error: string };
}

export function asText({ passes, eventSource }: Explanation): string {
  return [...passes.flatMap(treeOf), '', ...heardLines(eventSource)].join('\n');
}

function treeOf(link: Link): string[] {
  const [head, ...details] = linesOf(link);
  const waits = link.waitsOn.flatMap((next) =>
    treeOf(next).map((line, at) => (at === 0 ? `└─ waits on ${line}` : `   ${line}`)),
  );
  return [head, ...[...details, ...waits].map((line) => `  ${line}`)];
}

/** What there is to say of one link, without those behind it. */
export function linesOf(link: Link): [head: string, ...details: string[]] {
  const { target, outcome, reason, message, requeueAfterSeconds, writes = [], effects = [] } = link;
  if (!outcome) return [`${paint('bold', target)}, ${fateOf(link)}`];
  const teller = `[${link.function ?? ''}${link.isHeard ? ', as last heard' : ''}]`;
  return [
    `${paint('bold', target)}: ${paintOutcome(outcome)}${reason ? ` (${printable(reason)})` : ''} ${paint('dim', teller)}`,
    ...(message ? [printable(message)] : []),
    ...writes.map((write) => `would ${write.verb === 'status' ? 'set the status of' : write.verb} ${subjectOf(write)}`),
    ...effects.map((name) => `would run the effect ${printable(name)}`),
    ...(requeueAfterSeconds === undefined ? [] : [`looks again in ${age(requeueAfterSeconds * 1000)}`]),
  ];
}

function fateOf({ missing, function: fn }: Link): string {
  if (fn) return `for which ${fn} has yet to reply`;
  if (missing === 'kind') return 'whose kind is not installed';
  return missing ? 'which does not exist' : 'which exists';
}

export function heardLines(eventSource: Explanation['eventSource']): string[] {
  if ('error' in eventSource) return [`The event source could not be asked: ${eventSource.error}`];
  const states = eventSource.targets;
  if (states.length === 0) return ['The event source does not know this target. Does it run the function?'];
  return states.flatMap(({ function: fn, outcome, reason, message = '', at = 0, failures, activity, isSlowed }) => {
    const ago = `${age(Date.now() - at)} ago`;
    const tries = failures > 1 ? `, ${failures} times in a row` : '';
    const last =
      outcome === 'lost'
        ? `could not deliver to ${fn} ${ago}${tries}: ${printable(message)}`
        : outcome &&
          `last heard ${paintOutcome(outcome)}${reason ? ` (${printable(reason)})` : ''} from ${fn} ${ago}${tries}`;
    return [
      `The event source ${last ?? `has yet to hear from ${fn}`}.`,
      ...(activity === 'idle' ? [] : [`A wake-up is ${activity}.`]),
      ...(activity === 'idle' && outcome === 'changed' ? ['That reconcile wrote something, and left it settled.'] : []),
      ...(isSlowed ? ['It is slowed down, since something keeps changing it back.'] : []),
    ];
  });
}
