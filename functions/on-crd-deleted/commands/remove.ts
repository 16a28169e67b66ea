import type { Runtime } from '../../../adapters/reconciler/session.ts';
import { groupMapName, labelOf } from '../guard.ts';
import { Ledger } from '../ledger.ts';
import { Group, GROUP_PREFIX, Heading, RecordMap } from '../views.ts';
import type { Selection } from './selection.ts';
import { revokeRole } from './role.ts';
import { asCommand, type Say, setLabel } from './shared.ts';

/** Lets go of each group and CRD. The label goes before the record, or a running function would write that again. */
export async function removeGuards({ crds, groups }: Selection, runtime: Runtime, say: Say): Promise<string[]> {
  for (const group of groups) say(`group ${group}: ${await removeGroup(group, runtime)}`);
  const unknown: string[] = [];
  for (const name of crds.keys()) {
    const result = await removeDefinition(name, runtime);
    // A misspelt name would leave the real one guarded. One from a manifest is spelt right.
    if (!result && !crds.get(name)) unknown.push(`${name}: no such CRD, and no record of one`);
    else say(`${name}: ${result ?? 'was not guarded'}`);
  }
  return unknown;
}

async function removeDefinition(name: string, runtime: Runtime): Promise<string | undefined> {
  const [live, group] = await asCommand(runtime, (cluster) =>
    Promise.all([cluster.get(Heading, { name }), cluster.get(Group, { name: groupMapName(name) })]),
  );
  const label = group || labelOf(live) === 'false' ? 'false' : undefined;
  const isRelabelled = live !== undefined && labelOf(live) !== label;
  if (isRelabelled) await setLabel(runtime, name, label ?? null);
  const erased = await eraseRecord(name, runtime);
  if (!isRelabelled && !erased) return live && 'was not guarded';
  return `${erased ?? 'let go'}${live && group ? ', and exempt from its group' : ''}`;
}

async function removeGroup(group: string, runtime: Runtime): Promise<string> {
  const name = GROUP_PREFIX + group;
  const members = await asCommand(runtime, async (cluster) => {
    const map = await cluster.get(Group, { name });
    if (!map) return undefined;
    const recorded = (await cluster.list(RecordMap)).filter(({ data }) => groupMapName(data?.crd ?? '') === name);
    const labelled = async (stored: RecordMap): Promise<[string, boolean]> => {
      const { crd, record } = new Ledger(stored.data?.crd ?? '', stored, cluster);
      return [crd, labelOf((await cluster.get(Heading, { name: crd })) ?? record?.definition) !== undefined];
    };
    const found = await Promise.all(recorded.map(labelled));
    await cluster.delete(Group, map);
    return found;
  });
  if (!members) return 'was not guarded';
  const kept = members.filter(([, hasOwnLabel]) => hasOwnLabel).map(([crd]) => crd);
  for (const [crd, hasOwnLabel] of members) if (!hasOwnLabel) await eraseRecord(crd, runtime);
  return `let go${kept.length > 0 ? `; still guarded by their own label: ${kept.join(', ')}` : ''}`;
}

async function eraseRecord(name: string, runtime: Runtime): Promise<string | undefined> {
  const result = await asCommand(runtime, async (cluster) => {
    const ledger = await Ledger.open(name, cluster);
    const { record, damage } = ledger;
    await ledger.erase();
    if (record?.stashes.length) return 'let go, with the objects that were yet to be restored';
    return (record ?? damage) && 'let go';
  });
  await revokeRole(name, runtime);
  return result;
}
