import { groupOf } from '../../../adapters/kubernetes/objects.ts';
import { type Cluster, hasStatus } from '../../../adapters/reconciler/index.ts';
import { Ledger } from '../ledger.ts';
import { type GuardRecord, kindKey } from '../record.ts';
import { Heading, RecordMap } from '../views.ts';
import { type CustomObject, objectsView, type OwnerReference } from './kind.ts';
import { partsOf } from './stash.ts';

export interface Repaired {
  readonly references: readonly OwnerReference[];
  /** Owners that are on their way back. A reference to one now would have the garbage collector take the object. */
  readonly awaited: readonly OwnerReference[];
}

/** What is known of one kind that is guarded with its objects. */
interface GuardedKind {
  readonly record: GuardRecord;
  /** The old uids of those in its stashes, or `unknown` if a deletion is yet to be stashed. */
  readonly coming: ReadonlySet<string> | 'unknown';
}

/** Points owner references at the owners' new uids, also across guarded CRDs. */
export class Owners {
  readonly #kinds = new Map<string, Promise<GuardedKind | undefined>>();

  constructor(readonly cluster: Cluster) {}

  async repair({ metadata: { namespace, ownerReferences = [] } }: CustomObject): Promise<Repaired> {
    const [references, awaited]: [OwnerReference[], OwnerReference[]] = [[], []];
    for (const reference of ownerReferences) {
      const found = await this.#find(reference, namespace);
      if (found === 'coming') awaited.push(reference);
      else if (found !== 'lost') references.push({ ...reference, uid: found.uid });
    }
    return { references, awaited };
  }

  /** The stash is read before the live owner, since an owner leaves it only after it is back. */
  async #find(reference: OwnerReference, namespace?: string): Promise<{ uid: string } | 'coming' | 'lost'> {
    const kind = await this.#guardedKind(kindKey(groupOf(reference.apiVersion), reference.kind));
    if (!kind) return reference;
    const view = objectsView(kind.record.definition.spec);
    try {
      const owner = await this.cluster.unwatched.get(view, { namespace, name: reference.name });
      const isOld = owner?.metadata.uid === reference.uid;
      const isGoing = isOld && (kind.coming === 'unknown' || owner.metadata.deletionTimestamp !== undefined);
      if (owner && !isGoing) return owner.metadata;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      if (kind.coming !== 'unknown') return reference;
    }
    return kind.coming === 'unknown' || kind.coming.has(reference.uid) ? 'coming' : 'lost';
  }

  #guardedKind(key: string): Promise<GuardedKind | undefined> {
    const kind = this.#kinds.get(key) ?? this.#read(key);
    this.#kinds.set(key, kind);
    return kind;
  }

  async #read(kind: string): Promise<GuardedKind | undefined> {
    const { cluster } = this;
    const [stored] = await cluster.list(RecordMap, { keys: { kind } });
    const { record, crd } = new Ledger(stored?.data?.crd ?? '', stored, cluster);
    if (!record || (record.guard !== 'objects' && record.stashes.length === 0)) return undefined;
    const live = await cluster.get(Heading, { name: crd });
    const isCurrent = live && live.metadata.uid === record.incarnation?.uid && !live.metadata.deletionTimestamp;
    if (!isCurrent || record.stashes.some(({ parts }) => parts === undefined)) return { record, coming: 'unknown' };
    const coming = new Set<string>();
    for (const stash of record.stashes) {
      for await (const { objects } of partsOf(crd, stash, cluster))
        for (const { metadata } of objects) coming.add(metadata.uid);
    }
    return { record, coming };
  }
}
