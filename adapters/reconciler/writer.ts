import { isDeepStrictEqual } from 'node:util';
import type { Api, CallOptions } from '../kubernetes/api.ts';
import { hasStatus } from '../kubernetes/api-error.ts';
import { makingNamespace } from '../kubernetes/namespaces.ts';
import type { Address, KubeObject } from '../kubernetes/objects.ts';
import type { Query } from '../kubernetes/transport.ts';
import { asStored, isObject, type JsonObject } from '../runtime/json.ts';
import { isPartial, stateOf } from './cached-reads.ts';
import type { Manifest, PatchOptions } from './cluster.ts';
import { stamped } from './conditions.ts';
import { fieldsChanged, simulated } from './dry-run.ts';
import { mayHide, patchKeeping, UnsafeWrite } from './hidden.ts';
import { isApplied, whyNotOurs } from './ownership.ts';
import { changesNothing, difference, merged } from './patches.ts';
import { type Reader, readOf } from './reader.ts';
import { isSecret, withoutContents } from './secrets.ts';
import type { Session } from './session.ts';
import { project } from './shape.ts';
import { withUnknownFields } from './slips.ts';
import { keepingDerived, nextStatus } from './status.ts';
import { admits, type Resource, type View } from './view.ts';
import { type Ref, subjectOf, type Write, type WriteVerb } from './wire.ts';
import { digestOf, unseenFields } from './written.ts';

const MAX_NAMED_FIELDS = 5;

interface ApplyOptions {
  /** The object, if this reconcile has just read it whole. */
  readonly known?: KubeObject;
  /** Throws `UnsafeWrite` if the object that exists may not be taken. */
  readonly vet?: (live: KubeObject) => void;
}

/** One write about to be made. */
interface Aim extends PatchOptions {
  readonly view: View;
  readonly verb: WriteVerb;
  readonly address: Address & Ref;
  /** What is to stay as it is written. */
  readonly said?: JsonObject;
}

/** Writes through views: each is noted as a read, skipped if it would change nothing, and simulated in a dry run. */
export class Writer {
  readonly #reader: Reader;
  readonly #session: Session;
  readonly #api: Api;

  constructor(reader: Reader) {
    this.#reader = reader;
    this.#session = reader.session;
    this.#api = reader.session.runtime.api;
  }

  async create<T extends Resource>(view: View<T>, manifest: Manifest): Promise<T | undefined> {
    const aim = this.#aim(view, 'create', manifest.metadata);
    const body = bodyOf(aim, manifest);
    const collection = { ...aim.address, name: undefined };
    const created = await this.#attempt(aim, async () => {
      if (this.#session.dryRun) {
        return view.only !== 'create' && (await this.#reader.fetch(view, aim.address)) ? undefined : simulated(body);
      }
      try {
        return await this.#makingRoom(() => this.#api.create(collection, body, this.#optionsFor(view)));
      } catch (error) {
        if (!hasStatus(error, 409) || error.reason !== 'AlreadyExists') throw error;
        if (await this.#isHiddenFromWatch(aim)) throw error;
        return undefined;
      }
    });
    return created && this.#wrote(aim, view, created);
  }

  async apply<T extends Resource>(view: View<T>, manifest: Manifest, { known, vet }: ApplyOptions = {}): Promise<T> {
    const place = this.#aim(view, 'apply', manifest.metadata);
    const body = bodyOf(place, manifest);
    const aim = { ...place, said: body };
    const { fieldManager, dryRun } = this.#session;
    // Only the API server knows of an object that the view hides.
    const cached = known ?? (await this.#reader.cached(view, aim.address));
    const isKnown = cached ? (known ?? !isPartial(cached)) : cached === null && !(view.labels ?? view.where);
    const live = isKnown ? (cached ?? undefined) : await this.#reader.fetch(view, aim.address);
    const objection = live && whyNotOurs(view, live, body, this.#session);
    this.#vet(aim, () => {
      if (objection) throw new UnsafeWrite(objection);
      if (live) vet?.(live);
      if (this.#reader.watched && !admits(view, merged(live, body) as KubeObject))
        throw new UnsafeWrite(
          `it would lack the labels of the view ${view.name} or fail its "where", and go unwatched`,
        );
    });
    if (live && isApplied(live, body, fieldManager)) return this.#kept(aim, view, live);

    // What was judged above must still hold. No object has the version 1. An apply that creates ignores a version, but not a uid.
    const { uid, resourceVersion = '1' } = live?.metadata ?? {};
    const pinned = { ...body, metadata: { ...(body.metadata as JsonObject), uid, resourceVersion } };
    const send = (more?: Query): Promise<KubeObject> => {
      const query = { fieldManager, force: true, ...more };
      return this.#api.apply(aim.address, pinned, { ...this.#session.optionsFor(view), query });
    };
    // Only the server knows what it defaults and normalises. If it will not say, the write itself will tell why.
    const foreseen = live && (await send({ dryRun: 'All' }).catch(() => undefined));
    if (foreseen && fieldsChanged(live, foreseen).length === 0) return this.#kept(aim, view, live);
    const applied = dryRun
      ? simulated(foreseen ?? merged(live, body))
      : await this.#attempt(aim, () => this.#makingRoom(send));
    return this.#wrote(aim, view, applied, live);
  }

  async patch<T extends Resource>(view: View<T>, object: Resource, given: unknown, options?: PatchOptions): Promise<T> {
    const said = asStored(given) as JsonObject;
    const aim = { ...this.#aim(view, 'patch', object.metadata), said };
    const { fields } = this.#session.viewOf(object) ?? view;
    const known = this.#session.latest(object);
    const isEnough = known && (!isPartial(known) || Object.keys(said).join() === 'metadata');
    const whole = isEnough ? known : mayHide(fields, said) ? await this.#reader.fetch(view, aim.address) : undefined;
    const patch = this.#vet(aim, () => patchKeeping(fields, whole, said) as JsonObject);
    if (whole && changesNothing(whole, patch)) return this.#kept(aim, view, whole);
    // What was put back must not undo a change that was made since.
    const despiteChanges = options?.despiteChanges && isDeepStrictEqual(patch, said);
    return this.#patch({ ...aim, despiteChanges }, view, object, patch);
  }

  async setStatus<T extends Resource>(view: View<T>, object: T, status: unknown): Promise<T> {
    const aim = this.#aim(view, 'status', object.metadata);
    const known = this.#session.latest(object);
    const found = known && !isPartial(known) ? known : await this.#reader.fetch(view, aim.address);
    const whole = found ?? (object as unknown as KubeObject);
    const current = (project(view.fields, whole, false) as JsonObject).status;
    const moment = { now: this.#session.now, generation: whole.metadata.generation };
    const wanted = asStored(
      stamped(keepingDerived(view, current, isObject(status) ? status : {}), current, view.fields, moment),
    );
    const next = this.#vet(aim, () => nextStatus(view, whole, wanted, this.#session.fieldManager));
    const change = difference(whole.status ?? {}, next) as JsonObject;
    const said = { status: wanted };
    if (Object.keys(change).length === 0) return this.#kept({ ...aim, said }, view, whole);
    const subresource = view.statusSubresource === false ? undefined : 'status';
    return this.#patch({ ...aim, said, address: { ...aim.address, subresource } }, view, object, { status: change });
  }

  async delete(view: View, object: Resource): Promise<void> {
    const aim = this.#aim(view, 'delete', object.metadata);
    const { uid, resourceVersion, deletionTimestamp } = (this.#session.latest(object) ?? object).metadata;
    if (deletionTimestamp) return;
    const options = { preconditions: { uid, resourceVersion }, propagationPolicy: 'Background' };
    const required = stateOf(view, aim.address, resourceVersion);
    await this.#reader.confirm(required);
    const last = await this.#attempt(aim, async (): Promise<Partial<KubeObject> | undefined> => {
      try {
        return this.#session.dryRun
          ? {}
          : await this.#api.delete(aim.address, options, { signal: this.#session.signal });
      } catch (error) {
        if (hasStatus(error, 404)) return undefined;
        throw error;
      }
    });
    const isHeld = last?.metadata?.deletionTimestamp && last.metadata.finalizers?.length;
    this.#session.cache?.learn(
      view,
      aim.address,
      !last || last.kind === 'Status' ? null : isHeld ? (last as KubeObject) : undefined,
    );
    if (!last) return;
    this.#session.cache?.prove(required);
    this.#record(aim, last.metadata?.resourceVersion, { replaced: resourceVersion });
  }

  async #patch<T extends Resource>(aim: Aim, view: View<T>, object: Resource, patch: JsonObject): Promise<T> {
    const before = this.#session.latest(object) ?? object;
    const { uid } = before.metadata;
    const resourceVersion = aim.despiteChanges ? undefined : before.metadata.resourceVersion;
    const body = { ...patch, metadata: { ...(patch.metadata as object | undefined), uid, resourceVersion } };
    // A field that the server dropped would look like a patch that changed nothing.
    const { query, ...rest } = this.#optionsFor(view);
    const options = { ...rest, query: { ...query, ...(aim.verb === 'patch' && { fieldValidation: 'Strict' }) } };
    const patched = this.#session.dryRun
      ? simulated(merged(before, patch))
      : await this.#attempt(aim, () =>
          this.#api.patch(aim.address, body, options).catch((error: unknown) => {
            throw withUnknownFields(error, subjectOf({ kind: view.kind, ...aim.address }));
          }),
        );
    return this.#wrote(aim, view, patched, before);
  }

  #optionsFor(view: View): CallOptions {
    const { query, ...options } = { ...this.#session.writeOptions, ...this.#session.optionsFor(view) };
    return { ...options, query: { ...query, ...(view.strict && { fieldValidation: 'Strict' }) } };
  }

  #aim(view: View, verb: WriteVerb, { namespace, name }: Ref): Aim {
    this.#reader.permit(view, verb);
    const address = this.#session.locate(view, { namespace, name });
    if (!address) throw new Error(`the view ${view.name} does not cover the namespace ${namespace ?? ''}`);
    this.#reader.note(readOf(view, address));
    return { view, verb, address: { ...address, name } };
  }

  /** A write that we refuse counts as one that the server refuses. */
  #vet<T>({ view: { kind }, verb, address }: Aim, judge: () => T): T {
    try {
      return judge();
    } catch (error) {
      if (!(error instanceof UnsafeWrite)) throw error;
      const refusal = new UnsafeWrite(`${subjectOf({ kind, ...address })} is not written to: ${error.message}`);
      this.#session.refusals.set(JSON.stringify([verb, address]), refusal);
      throw refusal;
    }
  }

  async #attempt<T>({ view, verb, address }: Aim, write: () => Promise<T>): Promise<T> {
    const identity = JSON.stringify([verb, address]);
    this.#session.cache?.learn(view, address, undefined);
    try {
      const result = await write();
      this.#session.refusals.delete(identity);
      return result;
    } catch (thrown) {
      const error = isSecret(view) ? withoutContents(thrown) : thrown;
      this.#session.refusals.set(identity, error);
      if (hasStatus(error, 404) && error.isKindMissing) {
        this.#reader.note({ ...readOf(view, address), missing: 'kind' });
        await this.#reader.checkMissing(view);
      }
      throw error;
    }
  }

  /** The system namespace is made when it is first needed. */
  #makingRoom(write: () => Promise<KubeObject>): Promise<KubeObject> {
    const { runtime, writeOptions } = this.#session;
    return makingNamespace(this.#api, runtime.settings.systemNamespace, writeOptions, write);
  }

  /** If an object outside the view holds the name, no watch will tell when it is free, so the reconcile must be retried. */
  async #isHiddenFromWatch({ view, address }: Aim): Promise<boolean> {
    // Under `cachedReads` the holder's version must be noted too, or a relist could hide that it came and went.
    if (!this.#reader.watched || view.only === 'create' || !(view.labels ?? view.where ?? this.#session.cache))
      return false;
    const holder = await this.#reader.fetch(view, address);
    return !holder || !admits(view, holder);
  }

  #wrote<T extends Resource>(aim: Aim, view: View<T>, after: KubeObject, before?: Pick<Resource, 'metadata'>): T {
    const { resourceVersion, deletionTimestamp, finalizers = [] } = after.metadata;
    const isGone = deletionTimestamp !== undefined && finalizers.length === 0;
    const fields = before && this.#session.dryRun ? fieldsChanged(before, after).slice(0, MAX_NAMED_FIELDS) : undefined;
    // Removing the last finalizer deletes the object, and the answer then still has the old resourceVersion.
    if (before?.metadata.resourceVersion !== resourceVersion || deletionTimestamp)
      this.#record(aim, resourceVersion, { fields, replaced: isGone ? resourceVersion : undefined });
    this.#session.cache?.learn(view, aim.address, isGone ? undefined : after);
    if (!aim.despiteChanges) this.#session.cache?.prove(stateOf(view, aim.address, before?.metadata.resourceVersion));
    // Later writes must not take what others changed meanwhile for this reconcile's own doing.
    if (before && !aim.despiteChanges) this.#session.noteRewrite(before, after);
    return this.#kept(aim, view, after);
  }

  /** `whole` is as wanted, by a write or with none. The target is to be woken when it no longer is. */
  #kept<T extends Resource>({ said = {}, address: { namespace, name } }: Aim, view: View<T>, whole: KubeObject): T {
    const fields = this.#reader.watched && !this.#session.dryRun ? unseenFields(view.fields, said) : [];
    if (fields.length > 0) {
      const { apiVersion, kind } = view;
      // A digest could be guessed from, and the event source could not compare it. Any change to a Secret counts.
      const state = {
        resourceVersion: whole.metadata.resourceVersion,
        ...(!isSecret(view) && { fields, digest: digestOf(whole, fields) }),
      };
      this.#session.written.push({ view: view.name, apiVersion, kind, namespace, name, ...state });
    }
    return this.#session.show(view, whole);
  }

  #record(
    { view, verb, address: { namespace, name } }: Aim,
    version?: string,
    more?: Pick<Write, 'fields' | 'replaced'>,
  ): void {
    const { apiVersion, kind } = view;
    const state = this.#session.dryRun
      ? { fields: more?.fields }
      : { resourceVersion: version, replaced: more?.replaced };
    this.#session.noteVersion(view, version);
    this.#session.writes.push({ verb, apiVersion, kind, namespace, name, ...state });
  }
}

function bodyOf({ view: { apiVersion, kind }, address: { namespace } }: Aim, manifest: Manifest): JsonObject {
  return asStored({ ...manifest, apiVersion, kind, metadata: { ...manifest.metadata, namespace } });
}
