import pMap from 'p-map';
import type { Api } from '../../../adapters/kubernetes/api.ts';
import { ApiError, type Cluster, hasStatus } from '../../../adapters/reconciler/index.ts';
import type { Runtime } from '../../../adapters/reconciler/session.ts';
import { guardOf, groupMapName, labelOf } from '../guard.ts';
import { Ledger } from '../ledger.ts';
import { savedFrom, type Saved } from '../record.ts';
import { manifestOf } from '../recreate.ts';
import { Definition, Group, GROUP_PREFIX, Heading, NAME, RecordMap } from '../views.ts';
import { hasRole } from './role.ts';
import { asCommand, DEFINITIONS } from './shared.ts';

export interface GuardedDefinition {
  readonly name: string;
  readonly guard: string;
  readonly by: 'label' | 'group';
  readonly state: 'present' | 'terminating' | 'absent';
  /** What a server-side dry run of the create says. */
  readonly recreate: 'accepted' | 'refused' | 'unknown';
  readonly problems: readonly string[];
}

export interface Guards {
  readonly crds: readonly GuardedDefinition[];
  readonly groups: readonly { readonly name: string; readonly guard: string }[];
  /** Whose rights the dry runs had. Admission may answer others differently. */
  readonly askedAs: string;
}

/** `impersonate` connects as another user. */
export async function listGuards(runtime: Runtime, impersonate: (user: string) => Api): Promise<Guards> {
  const [headings, groups, records] = await asCommand(runtime, (cluster) =>
    Promise.all([cluster.list(Heading), cluster.list(Group), cluster.list(RecordMap)]),
  );
  const groupOf = (crd: string): Group | undefined =>
    groups.find(({ metadata }) => metadata.name === groupMapName(crd));
  const guarded = headings
    .filter((each) => guardOf(each, groupOf(each.metadata.name)) !== 'none')
    .map(({ metadata }) => metadata.name);
  const absent = records
    .flatMap(({ data }) => data?.crd ?? [])
    .filter((crd) => !headings.some(({ metadata }) => metadata.name === crd));
  const { api, askedAs } = await askerFor(runtime, impersonate);
  const describeOne = (name: string): Promise<GuardedDefinition> =>
    asCommand(runtime, (cluster) => describe(name, cluster, runtime, api));
  return {
    crds: await pMap([...guarded, ...absent].sort(), describeOne, { concurrency: 4 }),
    groups: groups.map((group) => ({
      name: group.metadata.name.replace(GROUP_PREFIX, ''),
      guard: labelOf(group) ?? '',
    })),
    askedAs,
  };
}

async function describe(name: string, cluster: Cluster, runtime: Runtime, asker: Api): Promise<GuardedDefinition> {
  const { record, damage } = await Ledger.open(name, cluster);
  const live = await cluster.get(Definition, { name });
  const definition = live ? savedFrom(live) : record?.definition;
  const guard = definition ? guardOf(definition, await cluster.get(Group, { name: groupMapName(name) })) : 'unknown';
  const refusal = definition && (await refusalOf(definition, asker));
  const lacksRole = guard === 'objects' && (await hasRole(name, runtime)) === false;
  const problems = [
    refusal,
    damage?.message,
    !record && !damage && `it has no record yet: is ${NAME} running?`,
    guard === 'invalid' && 'its guard label must be definition, objects or false',
    lacksRole && `no role lets the deployed function read its objects: run "reflex guard add ${name} --objects"`,
    record?.stashes.length && 'some of its objects are yet to be restored',
  ];
  return {
    name,
    guard,
    by: definition && labelOf(definition) === undefined ? 'group' : 'label',
    state: stateOf(live),
    recreate: !definition ? 'unknown' : refusal ? 'refused' : 'accepted',
    problems: problems.filter((problem) => typeof problem === 'string'),
  };
}

function stateOf(live: Definition | undefined): GuardedDefinition['state'] {
  if (!live) return 'absent';
  return live.metadata.deletionTimestamp ? 'terminating' : 'present';
}

async function refusalOf(definition: Saved, asker: Api): Promise<string | undefined> {
  try {
    await asker.create(DEFINITIONS, manifestOf(definition), { query: { dryRun: 'All' }, metadataOnly: true });
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The server looks for a name clash last, after validation and admission.
    return error.reason === 'AlreadyExists' ? undefined : error.message;
  }
}

/** The deployed function's ServiceAccount, if there is one and the user may act as it. */
async function askerFor(
  { api, settings }: Runtime,
  impersonate: (user: string) => Api,
): Promise<{ api: Api; askedAs: string }> {
  const namespace = settings.systemNamespace;
  const askedAs = `system:serviceaccount:${namespace}:${NAME}`;
  try {
    await api.get({ apiVersion: 'v1', resource: 'serviceaccounts', namespace, name: NAME });
    const asFunction = impersonate(askedAs);
    await asFunction.create({ apiVersion: 'authentication.k8s.io/v1', resource: 'selfsubjectreviews' }, {});
    return { api: asFunction, askedAs };
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    return { api, askedAs: 'you' };
  }
}
