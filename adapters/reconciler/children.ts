// The objects that a target owns: applied, repaired and pruned, and found again by a label.
import { hash } from 'node:crypto';
import type { KubeObject } from '../kubernetes/objects.ts';
import type { Manifest } from './cluster.ts';
import { OWNER_LABEL } from './function.ts';
import { UnsafeWrite } from './hidden.ts';
import { scan } from './listing.ts';
import { controllerOf, isAppliedBy } from './ownership.ts';
import type { Reader } from './reader.ts';
import { fixedNamespace, type Resource, type View } from './view.ts';
import { type Ref, subjectOf } from './wire.ts';
import { Writer } from './writer.ts';

/** How a target's children learn of its finalizer. */
export interface Keeper {
  /** Whether it has the finalizer, and so may have children in other namespaces. */
  isHeld(): boolean;
  hold(): Promise<void>;
  /** Throws if the target has changed since it was read. */
  confirm(): Promise<void>;
}

interface Child {
  readonly view: View;
  readonly whole: KubeObject;
}

export class Children {
  /** Whether a child that no owner reference can take along was applied. */
  hasGoneFar = false;
  readonly #writer: Writer;
  readonly #label: Readonly<Record<string, string>>;

  constructor(
    readonly reader: Reader,
    readonly owner: Resource,
    readonly views: readonly View[],
    readonly keeper: Keeper,
  ) {
    this.#writer = new Writer(reader);
    // By name, so that a target which was restored from a backup finds its children.
    const identity = `${reader.session.fn.name} ${subjectOf({ ...owner.metadata, kind: owner.kind })}`;
    this.#label = { [OWNER_LABEL]: hash('sha256', identity).slice(0, 40) };
  }

  async owned<T extends Resource>(view: View<T>): Promise<T[]> {
    return (await this.#find(view)).map((whole) => this.reader.session.show(view, whole));
  }

  /** One that cannot be applied holds up none of the others. Nothing is pruned beside it, since it may be a replacement. */
  async set<T extends Resource>(view: View<T>, wanted: readonly (Manifest | T)[]): Promise<T[]> {
    const { session } = this.reader;
    const children = wanted.map((child) => ({ child, ref: this.#refOf(view, child.metadata) }));
    const keys = children.map(({ ref }) => keyOf(ref));
    const twice = keys.find((key, at) => keys.indexOf(key) !== at);
    if (twice) throw new Error(`two children are named ${view.kind} ${twice}`);
    const copy = children.find(({ child }) => 'uid' in child.metadata && !session.viewOf(child as T));
    if (copy)
      throw new Error(
        `${view.kind} ${keyOf(copy.ref)} is a copy of what was read, and would lose what the view hides: give it unchanged, or a whole manifest`,
      );
    if (children.some(({ ref }) => this.#isFar(ref))) await this.keeper.hold();

    // With none wanted, nothing would put back a finalizer that `kubectl replace` took.
    const unwanted = new Map(
      (await this.#find(view, wanted.length === 0)).map((whole) => [keyOf(whole.metadata), whole]),
    );
    const kept: T[] = [];
    const failures = new Map<string | undefined, unknown>();
    for (const { child, ref } of children) {
      const live = unwanted.get(keyOf(ref));
      unwanted.delete(keyOf(ref));
      try {
        // What a read gave, as `owned` does, stays as it is.
        kept.push(session.viewOf(child as T) ? (child as T) : await this.#apply(view, child as Manifest, ref, live));
      } catch (error) {
        session.signal.throwIfAborted();
        failures.set(ref.namespace, error);
      }
    }
    const pruned = [...unwanted.values()].filter(({ metadata }) => !failures.has(metadata.namespace));
    // Another replica may have made them for a newer target.
    if (pruned.some(({ metadata }) => !metadata.deletionTimestamp)) await this.keeper.confirm();
    await this.remove(pruned.map((whole) => ({ view, whole })));
    for (const error of failures.values()) throw error;
    return kept;
  }

  /** Those in other namespaces. The garbage collector takes the others. */
  async far(): Promise<Child[]> {
    const all = await Promise.all(
      this.views.map(async (view) => (await this.#find(view, true)).map((whole) => ({ view, whole }))),
    );
    return all.flat().filter(({ whole }) => this.#isFar(whole.metadata));
  }

  async remove(children: readonly Child[]): Promise<void> {
    for (const { view, whole } of children) await this.#writer.delete(view, this.reader.session.show(view, whole));
  }

  async areAllGone(): Promise<boolean> {
    return (await Promise.all(this.views.map((view) => this.#find(view)))).flat().length === 0;
  }

  #apply<T extends Resource>(view: View<T>, child: Manifest, ref: Ref, known?: KubeObject): Promise<T> {
    const { apiVersion, kind, metadata } = this.owner;
    const { labels, ownerReferences = [] } = child.metadata as { labels?: object; ownerReferences?: unknown[] };
    const reference = { apiVersion, kind, name: metadata.name, uid: metadata.uid };
    const isFar = this.#isFar(ref);
    const own = {
      ...ref,
      labels: {
        ...Object.fromEntries(Object.entries(view.labels ?? {}).filter(([, value]) => value !== true)),
        ...labels,
        ...this.#label,
      },
      // The garbage collector would look for the owner in the child's namespace, and delete the child.
      ...(!isFar && {
        ownerReferences: [...ownerReferences, { ...reference, controller: true, blockOwnerDeletion: true }],
      }),
    };
    this.hasGoneFar ||= isFar && !known;
    const vet = (live: KubeObject): void => {
      if (!this.#mayTake(live)) throw new UnsafeWrite(`it exists, and is no child of ${kind} ${metadata.name}`);
    };
    return this.#writer.apply(view, { ...child, metadata: { ...child.metadata, ...own } }, { known, vet });
  }

  async #find(view: View, isEverywhere = false): Promise<KubeObject[]> {
    if (!this.views.includes(view)) throw new Error(`the view ${view.name} is not among the reconciler's "owns"`);
    const namespace = isEverywhere || this.keeper.isHeld() ? undefined : this.owner.metadata.namespace;
    const found: KubeObject[] = [];
    for await (const whole of scan(this.reader, view, { namespace, labels: this.#label }, true)) {
      // One without its owner reference was orphaned on purpose.
      if (this.#mayTake(whole) && (this.#isFar(whole.metadata) || controllerOf(whole))) found.push(whole);
    }
    return found;
  }

  /** Anyone can copy a label, and a controller may pass it on. The server records who applied an object. */
  #mayTake(live: KubeObject): boolean {
    const controller = controllerOf(live);
    if (controller) return controller.uid === this.owner.metadata.uid;
    const label = live.metadata.labels?.[OWNER_LABEL];
    return (
      isAppliedBy(this.reader.session.fieldManager, live) &&
      (label ?? this.#label[OWNER_LABEL]) === this.#label[OWNER_LABEL]
    );
  }

  #isFar({ namespace }: Partial<Ref>): boolean {
    const home = this.owner.metadata.namespace;
    return home !== undefined && namespace !== home;
  }

  #refOf(view: View, { namespace, name }: Ref): Ref {
    if (view.scope === 'cluster') return { name };
    const fixed = fixedNamespace(view, this.reader.session.runtime.settings.systemNamespace);
    return { namespace: namespace ?? fixed ?? this.owner.metadata.namespace, name };
  }
}

function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}
