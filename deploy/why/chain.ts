// Follows what a target waits on, from one function's dry pass to the next, until it comes to the root.
import type { ReflexFunction } from '../../adapters/reconciler/index.ts';
import { runPass } from '../../adapters/reconciler/pass.ts';
import type { Runtime } from '../../adapters/reconciler/session.ts';
import { isTarget } from '../../adapters/reconciler/sweep.ts';
import { isSettled, type Read, type Reply, subjectOf, type TargetKey } from '../../adapters/reconciler/wire.ts';

/** A chain in the wild is four or five long. This keeps one through a wide read set from taking minutes. */
const MAX_PASSES = 50;

export interface Link extends Partial<Reply> {
  readonly target: string;
  /** The function whose dry pass gave the reply. Absent for an object that is nobody's target. */
  readonly function?: string;
  readonly missing?: Read['missing'];
  readonly waitsOn: readonly Link[];
}

export class Chain {
  readonly #seen = new Set<string>();
  #passes = 0;

  constructor(
    readonly functions: readonly ReflexFunction[],
    readonly runtime: Runtime,
  ) {}

  /** One link for each function that has `key` as a target. */
  async from(key: TargetKey): Promise<Link[]> {
    const { kind, ...target } = key;
    const links: Link[] = [];
    this.#seen.add(subjectOf(key));
    for (const fn of this.functions) {
      const reconciler = fn.reconcilers.find((each) => each.target.kind === kind);
      if (!reconciler || this.#passes >= MAX_PASSES || !(await isTarget(fn, this.runtime, reconciler, target)))
        continue;
      this.#passes++;
      const reply = await runPass(fn, this.runtime, { reconciler, target, dryRun: true });
      links.push({
        target: subjectOf(key),
        function: fn.name,
        ...reply,
        waitsOn: isSettled(reply) ? [] : await this.#behind(reply),
      });
    }
    return links;
  }

  /**
   * A pass reads much that it does not wait on. It waits on the targets among its reads that are unsettled themselves,
   * or if there are none, on the objects that its message names.
   */
  async #behind({ reads, message = '' }: Reply): Promise<Link[]> {
    const objects = reads.filter((read): read is Read & TargetKey => read.name !== undefined);
    const unseen = objects.filter((read) => !this.#seen.has(subjectOf(read)));
    const unsettled: Link[] = [];
    for (const { kind, namespace, name, missing } of unseen) {
      if (missing === 'kind' || this.#seen.has(subjectOf({ kind, namespace, name }))) continue;
      unsettled.push(
        ...(await this.from({ kind, namespace, name })).filter(({ outcome }) => outcome && !isSettled({ outcome })),
      );
    }
    return unsettled.length > 0 ? unsettled : namedIn(message, unseen);
  }
}

/** Objects of several kinds often share a name, so those whose kind the message gives too come first. */
function namedIn(message: string, reads: readonly (Read & TargetKey)[]): Link[] {
  const words = message.split(/[^\w.-]+|\.(?!\w)/);
  const spellings = (kind: string): string[] => [kind, kind.replace(/[a-z]/g, ''), kind.replace(/.*(?=[A-Z])/, '')];
  const says = (word: string): boolean => words.some((each) => each.toLowerCase() === word.toLowerCase());
  const named = reads.filter(({ name }) => words.includes(name));
  const sure = named.filter(({ kind }) => spellings(kind).some(says));
  // Through one view an object may be absent that another shows.
  const links = (sure.length > 0 ? sure : named).map((read): Link => ({
    target: subjectOf(read),
    missing: read.missing,
    waitsOn: [],
  }));
  return [...new Map(links.map((link) => [link.target, link])).values()];
}
