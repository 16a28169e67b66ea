import { once } from 'node:events';
import { Api } from '../../adapters/kubernetes/api.ts';
import { addGuards } from '../../functions/on-crd-deleted/commands/add.ts';
import { dismiss } from '../../functions/on-crd-deleted/commands/dismiss.ts';
import { exportStashes } from '../../functions/on-crd-deleted/commands/export.ts';
import { type GuardedDefinition, type Guards, listGuards } from '../../functions/on-crd-deleted/commands/list.ts';
import { removeGuards } from '../../functions/on-crd-deleted/commands/remove.ts';
import { crdNamed, select } from '../../functions/on-crd-deleted/commands/selection.ts';
import { EXIT } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';
import { printable } from '../paint.ts';
import { quietRuntime } from '../process.ts';
import { table } from '../table.ts';

const RESTORE_NOTE =
  'RESTORE is one that is pending from an earlier deletion. Objects that would not come back are named here.';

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
  console.log(flags.output === 'json' ? asJson(guards) : asText(guards));
  const isFaulty =
    guards.crds.some(({ problems }) => problems.length > 0) || guards.groups.some(({ problem }) => problem);
  if (isFaulty) process.exitCode = EXIT.failed;
}

export async function exportObjects(arg: string, flags: Flags): Promise<void> {
  const crd = crdNamed(arg);
  const { namespace } = flags;
  const { count, taken, gaps } = await exportStashes({ crd, namespace }, await quietRuntime(flags), async (text) => {
    if (!process.stdout.write(text)) await once(process.stdout, 'drain');
  });
  if (count === 0 && taken.length === 0)
    console.error(`No object of ${crd} is stashed${namespace ? ` from the namespace ${namespace}` : ''}.`);
  const remade = (name: string): string => `the namespace ${name} was deleted and made again`;
  if (namespace && taken.length > 0)
    console.error(`Warning: ${remade(namespace)}. Apply its objects only if it is the same tenant's.`);
  const withheld = namespace ? [] : taken.map((name) => `${remade(name)}, so its objects take "-n ${name}"`);
  report([...gaps, ...withheld].map((gap) => `the export is not whole: ${gap}`));
}

export async function dismissObjects(arg: string, flags: Flags): Promise<void> {
  for (const line of await dismiss(crdNamed(arg), await quietRuntime(flags))) console.log(printable(line));
}

function report(failures: readonly string[]): void {
  for (const failure of failures) console.error(`reflex: ${printable(failure)}`);
  if (failures.length > 0) process.exitCode = EXIT.failed;
}

function problemsOf({ problems }: GuardedDefinition): string[] {
  return problems.map(({ text, fix }) => `${text}: ${fix}`);
}

function asJson(guards: Guards): string {
  return JSON.stringify(
    { ...guards, crds: guards.crds.map((crd) => ({ ...crd, problems: problemsOf(crd) })) },
    null,
    2,
  );
}

function asText({ crds, groups, askedAs }: Guards): string {
  const rows = crds.map(({ name, guard, by, state, recreate, restore }) => [
    name,
    guard,
    by,
    state,
    recreate,
    restore?.state ?? 'none',
  ]);
  const notes = [
    ...groups.map(
      ({ name, guard, problem }) =>
        `The group ${name} ${problem ? `is left alone: ${problem}` : `is guarded (${guard})`}.`,
    ),
    ...(crds.length > 0 ? [`RECREATE is a server-side dry run as ${askedAs}.`, RESTORE_NOTE] : []),
    ...crds.flatMap((crd) => crd.problems.map(({ text, fix }) => `${crd.name}: ${printable(text)}\n  fix: ${fix}`)),
  ];
  const head =
    rows.length > 0 ? table([['NAME', 'GUARD', 'BY', 'STATE', 'RECREATE', 'RESTORE'], ...rows]) : 'No CRD is guarded.';
  return [head, notes.join('\n')].filter(Boolean).join('\n\n');
}
