import { namedTargets, type Namer } from '../reconciler/function.ts';
import type { TableEntry } from '../reconciler/table.ts';
import type { View } from '../reconciler/view.ts';
import { type Read, type Ref, subjectOf, type TargetKey } from '../reconciler/wire.ts';
import { type Dependency, dependencyOf } from './dependencies.ts';
import { type Change, keyTag, type Store, type Tags } from './store.ts';
import type { Watches } from './watches.ts';

/** A store's part for a reconciler: it holds the targets themselves, or with a `namer`, objects that name them. */
interface Role {
  readonly store: Store;
  readonly target: View;
  readonly namer?: Namer;
}

/** Who one function's targets are: the objects of its target views, and whatever its namers name. */
export class Roster {
  readonly #stores: Map<string, Store>;
  readonly #roles: Role[];
  /** How many objects are, or name, each target. */
  readonly #mentions = new Map<string, number>();

  constructor(
    { views, reconcilers }: TableEntry,
    readonly watches: Watches,
    readonly systemNamespace: string,
  ) {
    this.#stores = new Map(views.map((view) => [view.name, watches.storeFor(view)]));
    this.#roles = reconcilers.flatMap(({ target, namedBy = [] }) => [
      { store: watches.storeFor(target), target },
      ...namedBy.map((namer) => ({ store: watches.storeFor(namer.view), target, namer })),
    ]);
  }

  get stores(): Store[] {
    return [...new Set(this.#stores.values())];
  }

  has(target: TargetKey): boolean {
    return this.#mentions.has(subjectOf(target));
  }

  /** Takes note of a change, and returns the targets that the object is, names or named. */
  update({ store, cause, before, after }: Change): TargetKey[] {
    const [was, is] = [this.#targetsOf(store, cause, before), this.#targetsOf(store, cause, after)];
    for (const target of is) this.#count(target, 1);
    for (const target of was) this.#count(target, -1);
    return [...was, ...is];
  }

  /** The targets that the objects of `store` are, or name. */
  *targetsIn(store: Store): Generator<TargetKey> {
    if (!this.#roles.some((role) => role.store === store)) return;
    for (const object of store.objects()) yield* this.#targetsOf(store, object, object.tags);
  }

  /** A read that names no view stands for every view of its kind. */
  dependenciesOf(read: Read): Dependency[] {
    const named = this.#stores.get(read.view ?? '');
    const stores = named
      ? [named]
      : this.stores.filter(({ view }) => view.apiVersion === read.apiVersion && view.kind === read.kind);
    return stores.map((store) => dependencyOf(store, read));
  }

  /** Whether the read found no such kind although its CRD exists. Nothing will announce that it is served now. */
  wasTooEarly(read: Read): boolean {
    return read.missing === 'kind' && this.dependenciesOf(read).some(({ store }) => this.watches.isDefined(store.view));
  }

  #targetsOf(store: Store, { namespace, name }: Ref, tags?: Tags): TargetKey[] {
    if (!tags) return [];
    const valuesOf = (key: string): string[] => {
      const prefix = keyTag(key, '');
      return tags.filter((tag) => tag.startsWith(prefix)).map((tag) => tag.slice(prefix.length));
    };
    return this.#roles
      .filter((role) => role.store === store)
      .flatMap(({ target, namer }) => {
        const refs = namer
          ? namedTargets(namer, target, { namespace, valuesOf }, this.systemNamespace)
          : [{ namespace, name }];
        return refs.map((ref) => ({ kind: target.kind, ...ref }));
      });
  }

  #count(target: TargetKey, step: number): void {
    const subject = subjectOf(target);
    const count = (this.#mentions.get(subject) ?? 0) + step;
    if (count > 0) this.#mentions.set(subject, count);
    else this.#mentions.delete(subject);
  }
}
