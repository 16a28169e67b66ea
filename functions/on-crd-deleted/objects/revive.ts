import { ApiError, type Cluster, hasStatus, isLostRace, type Manifest } from '../../../adapters/reconciler/index.ts';
import { handedBack, isOurs } from '../ownership.ts';
import type { DefinitionSpec } from '../views.ts';
import { type CustomObject, nameOf, objectsView, type OwnerReference } from './kind.ts';
import type { Owners } from './owners.ts';

/** `present` was made again by someone else. Only that and `restored` let an object leave the stash. */
export type Revival =
  | { readonly is: 'restored' | 'present' | 'raced' }
  | { readonly is: 'awaiting' | 'terminating'; readonly why: string }
  | { readonly is: 'refused'; readonly why: string; readonly isForNamespace: boolean };

/** Holds an object's old uid until its last write. So a killed pass's work is told from an object made by someone else. */
const UNFINISHED = 'kube-reflex.dev/restoring';

/** Brings one object back: first itself, then its status, then any owner that came late, then its field managers. */
export async function revive(
  saved: CustomObject,
  spec: DefinitionSpec,
  owners: Owners,
  { unwatched }: Cluster,
): Promise<Revival> {
  const view = objectsView(spec, saved.apiVersion);
  try {
    const { references, awaited } = await owners.repair(saved);
    const created = await withOwners(references, (owned) => unwatched.create(view, manifestOf(saved, owned)));
    let live = created ?? (await unwatched.get(view, saved.metadata));
    if (!live) return { is: 'raced' };
    if (areRemains(live, saved)) return { is: 'terminating', why: stillHeld(live) };
    const managers = live.metadata.managedFields ?? [];
    if (!created && live.metadata.annotations?.[UNFINISHED] !== saved.metadata.uid) return { is: 'present' };

    const hasNewerStatus = managers.some((entry) => entry.subresource === 'status' && !isOurs(entry));
    if (view.statusSubresource && saved.status && !hasNewerStatus)
      live = await unwatched.setStatus(view, live, saved.status);
    if (awaited[0])
      return { is: 'awaiting', why: `${nameOf(saved)} waits for its owner, ${awaited[0].kind} ${awaited[0].name}` };

    const managedFields = handedBack(live.metadata.managedFields ?? [], saved.metadata.managedFields ?? []);
    const { ownerReferences: has = [] } = live.metadata;
    const lacks = references.filter(({ uid }) => !has.some((reference) => reference.uid === uid));
    const unfinished = live;
    if (lacks.length > 0) {
      await withOwners(lacks, (owned) =>
        unwatched.patch(view, unfinished, { metadata: { ownerReferences: [...has, ...owned] } }),
      );
    }
    // An object that was deleted again while unfinished keeps that mark, for the older stash to finish it.
    const annotations = { [UNFINISHED]: saved.metadata.annotations?.[UNFINISHED] ?? null };
    await unwatched.patch(view, unfinished, { metadata: { annotations, managedFields } });
    return { is: 'restored' };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return setbackOf(error, saved);
  }
}

/** Forcing a CRD's finalizer off leaves its held objects in etcd, and they show again under the new CRD. */
function areRemains({ metadata }: CustomObject, saved: CustomObject): boolean {
  return metadata.uid === saved.metadata.uid && metadata.deletionTimestamp !== undefined;
}

function stillHeld(remains: CustomObject): string {
  const holds = remains.metadata.finalizers?.join(', ') ?? '';
  return `${nameOf(remains)} is still being deleted, and comes back once its finalizers (${holds}) let go`;
}

function setbackOf(error: ApiError, saved: CustomObject): Revival {
  if (isLostRace(error)) return { is: 'raced' };
  return { is: 'refused', why: `${nameOf(saved)}: ${error.message}`, isForNamespace: isForNamespace(error) };
}

/** The namespace is gone or going, so every other object of it would be refused too. */
function isForNamespace({ status, details }: ApiError): boolean {
  return status === 404 ? details.kind === 'namespaces' : JSON.stringify(details).includes('"NamespaceTerminating"');
}

function manifestOf(saved: CustomObject, ownerReferences: readonly OwnerReference[]): Manifest {
  const assigned = [
    'uid',
    'resourceVersion',
    'generation',
    'creationTimestamp',
    'selfLink',
    'managedFields',
    'ownerReferences',
  ];
  const kept = Object.fromEntries(Object.entries(saved.metadata).filter(([field]) => !assigned.includes(field)));
  const annotations = { ...saved.metadata.annotations, [UNFINISHED]: saved.metadata.uid };
  return {
    ...saved,
    metadata: {
      ...kept,
      name: saved.metadata.name,
      annotations,
      ...(ownerReferences.length > 0 && { ownerReferences }),
    },
  };
}

/** To set `blockOwnerDeletion` takes a right on the owner's kind, which a role for one CRD does not give. */
async function withOwners<T>(
  references: readonly OwnerReference[],
  write: (owned: readonly OwnerReference[]) => Promise<T>,
): Promise<T> {
  try {
    return await write(references);
  } catch (error) {
    if (!hasStatus(error, 403) || !error.message.includes('blockOwnerDeletion')) throw error;
    return write(references.map((reference) => ({ ...reference, blockOwnerDeletion: undefined })));
  }
}
