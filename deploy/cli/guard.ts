import { Api } from '../../adapters/kubernetes/api.ts';
import { addGuards } from '../../functions/on-crd-deleted/commands/add.ts';
import { type Guards, listGuards } from '../../functions/on-crd-deleted/commands/list.ts';
import { removeGuards } from '../../functions/on-crd-deleted/commands/remove.ts';
import { select } from '../../functions/on-crd-deleted/commands/selection.ts';
import { EXIT } from './exit-codes.ts';
import type { Flags } from './flags.ts';
import { quietRuntime } from './process.ts';
import { table } from './table.ts';

export async function add(args: readonly string[], flags: Flags): Promise<void> {
  const selection = select(args, flags.group ?? []);
  const guard = flags.objects ? 'objects' : 'definition';
  report(await addGuards(selection, guard, await quietRuntime(flags), console.log));
}

export async function remove(args: readonly string[], flags: Flags): Promise<void> {
  const selection = select(args, flags.group ?? []);
  report(await removeGuards(selection, await quietRuntime(flags), console.log));
}

export async function list(flags: Flags): Promise<void> {
  const guards = await listGuards(await quietRuntime(flags), (as) => new Api({ ...flags, as }));
  console.log(flags.output === 'json' ? JSON.stringify(guards, null, 2) : asText(guards));
}

function report(failures: readonly string[]): void {
  for (const failure of failures) console.error(`reflex: ${failure}`);
  if (failures.length > 0) process.exitCode = EXIT.failed;
}

function asText({ crds, groups, askedAs }: Guards): string {
  const rows = crds.map(({ name, guard, by, state, recreate }) => [name, guard, by, state, recreate]);
  const notes = [
    ...groups.map(({ name, guard }) => `The group ${name} is guarded (${guard}).`),
    ...(crds.length > 0 ? [`RECREATE is a server-side dry run as ${askedAs}.`] : []),
    ...crds.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`)),
  ];
  const head = rows.length > 0 ? table([['NAME', 'GUARD', 'BY', 'STATE', 'RECREATE'], ...rows]) : 'No CRD is guarded.';
  return [head, notes.join('\n')].filter(Boolean).join('\n\n');
}
