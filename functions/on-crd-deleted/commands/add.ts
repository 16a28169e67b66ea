import { ApiError, hasStatus } from '../../../adapters/reconciler/index.ts';
import type { Runtime } from '../../../adapters/reconciler/session.ts';
import { UserError } from '../../../adapters/runtime/errors.ts';
import { type Guard, guardOf, groupMapName, isGuard, labelOf } from '../guard.ts';
import { Ledger } from '../ledger.ts';
import { FORMAT_VERSION, type Saved } from '../record.ts';
import { manifestOf } from '../recreate.ts';
import { Group, GROUP_PREFIX, GUARD_LABEL, Heading } from '../views.ts';
import { grantRole } from './role.ts';
import type { Selection } from './selection.ts';
import { asCommand, DEFINITIONS, passOver, type Say, setLabel, WRITE } from './shared.ts';

const NO_SUCH_CRD = 'no such CRD; to install it, give its manifest';

/** Takes the failure of one piece of work, so that the rest goes on. */
type Attempt = (what: string, work: Promise<string | undefined>) => Promise<void>;

/** Guards each CRD and group, going on past any that fails. Resolves with the failures. */
export async function addGuards(
  { crds, groups }: Selection,
  guard: Guard,
  runtime: Runtime,
  say: Say,
): Promise<string[]> {
  const failures: string[] = [];
  const attempt: Attempt = (what, work) =>
    work.then(
      (result) => {
        if (result) say(`${what}: ${result}`);
      },
      (error: unknown) => {
        if (!(error instanceof ApiError || error instanceof UserError)) throw error;
        failures.push(`${what}: ${error.message}`);
      },
    );
  for (const [name, manifest] of crds) await attempt(name, addDefinition(name, manifest, guard, runtime));
  for (const group of groups) await attempt(`group ${group}`, addGroup(group, guard, runtime, attempt));
  return failures;
}

async function addDefinition(
  name: string,
  manifest: Saved | undefined,
  asked: Guard,
  runtime: Runtime,
): Promise<string> {
  const [live, group, ledger] = await asCommand(runtime, (cluster) =>
    Promise.all([
      cluster.get(Heading, { name }),
      cluster.get(Group, { name: groupMapName(name) }),
      Ledger.open(name, cluster),
    ]),
  );
  const subject = live ?? manifest;
  const { record, damage } = ledger;
  if (!subject && !record) throw new UserError(damage?.message ?? NO_SUCH_CRD);
  // Adding never weakens a guard.
  const had = [subject && guardOf(subject, group), !live && record?.guard];
  const guard = had.includes('objects') ? 'objects' : asked;
  const isInstalled = !live && manifest !== undefined && (await install(manifest, guard, runtime));
  if (!subject) await recreate(runtime, name, guard);
  if (!isInstalled) await setLabel(runtime, name, guard);
  await passOrThrow(runtime, name, guard);
  return `${isInstalled ? 'installed and ' : ''}guarded (${guard})`;
}

/** Its record may turn out to be of a CRD that was let go. */
async function recreate(runtime: Runtime, name: string, guard: Guard): Promise<void> {
  await passOrThrow(runtime, name, guard);
  if (!(await asCommand(runtime, (cluster) => cluster.get(Heading, { name })))) throw new UserError(NO_SUCH_CRD);
}

async function install(manifest: Saved, guard: Guard, runtime: Runtime): Promise<boolean> {
  const labels = { ...manifest.metadata.labels, [GUARD_LABEL]: guard };
  const body = manifestOf({ ...manifest, metadata: { ...manifest.metadata, labels } });
  try {
    // Strict, as kubectl is: otherwise a misspelt field is dropped in silence.
    await runtime.api.create(DEFINITIONS, body, { query: { ...WRITE.query, fieldValidation: 'Strict' } });
    return true;
  } catch (error) {
    if (hasStatus(error, 409)) return false;
    throw error;
  }
}

async function addGroup(group: string, asked: Guard, runtime: Runtime, attempt: Attempt): Promise<string> {
  const name = GROUP_PREFIX + group;
  const [existing, all] = await asCommand(runtime, (cluster) =>
    Promise.all([cluster.get(Group, { name }), cluster.list(Heading, { keys: { group } })]),
  );
  const guard = labelOf(existing) === 'objects' ? 'objects' : asked;
  const map = { metadata: { name, labels: { [GUARD_LABEL]: guard } }, data: { version: FORMAT_VERSION } };
  await asCommand(runtime, (cluster) => cluster.apply(Group, map));

  const guards = all.map((member) => ({ name: member.metadata.name, guard: guardOf(member, map) }));
  for (const member of guards)
    if (member.guard !== 'none') await attempt(member.name, passOrThrow(runtime, member.name, member.guard));
  const exempt = guards.filter((member) => member.guard === 'none').map((member) => member.name);
  const later =
    guard === 'objects' ? 'any installed later, once this is run again to make its role' : 'any installed later';
  const exemptions = exempt.length > 0 ? `; exempt by label: ${exempt.join(', ')}` : '';
  return `guarded (${guard}): ${guards.filter((member) => isGuard(member.guard)).length} CRDs now, and ${later}${exemptions}`;
}

async function passOrThrow(runtime: Runtime, name: string, guard: string): Promise<undefined> {
  if (guard === 'objects') await grantRole(name, runtime);
  const { outcome, reason, message = '' } = await passOver(runtime, name);
  // A new CRD answers 404 for a moment. It is guarded all the same.
  if ((outcome === 'failed' && reason !== 'NotServedYet') || outcome === 'blocked') throw new UserError(message);
}
