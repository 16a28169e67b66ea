import type { Children } from './children.ts';
import type { Cluster, Manifest, Objects, Selector, Unwatched } from './cluster.ts';
import { changesSince, currentVersion, objectsAt } from './history.ts';
import { report } from './kube-events.ts';
import { list } from './listing.ts';
import { Reader } from './reader.ts';
import { Session } from './session.ts';
import type { Hints } from './wire.ts';
import { Writer } from './writer.ts';

/** The `cluster` that a reconcile is given. */
export function clusterFor(
  session: Session,
  hints: Partial<Hints> = {},
  childrenOfTarget?: () => Children | undefined,
  isLive = false,
): Cluster {
  const { causes = [], namedIn } = hints;
  const reader = new Reader(session, true, isLive);
  const { fn, runtime, signal, dryRun } = session;
  const children = (): Children => {
    const found = childrenOfTarget?.();
    if (!found) throw new Error('only a target that exists has children');
    return found;
  };
  return {
    ...objectsThrough(reader),
    get live() {
      return clusterFor(session, hints, childrenOfTarget, true);
    },
    confirm: () => reader.confirm(),
    unwatched: unwatchedThrough(new Reader(session, false)),
    event: ({ apiVersion, kind, metadata: { namespace, name, uid } }, event) =>
      report(session, { apiVersion, kind, namespace, name, uid }, event),
    children: async (view, wanted) => children().set(view, wanted as Manifest[]),
    owned: async (view) => children().owned(view),
    async effect(name, work) {
      signal.throwIfAborted();
      await reader.confirm();
      session.effects.push(name);
      const perform = async (): Promise<Awaited<ReturnType<typeof work>> | undefined> =>
        dryRun ? undefined : await work(signal);
      return runtime.aroundEffect?.({ name, dryRun, subject: session.subject }, perform) ?? perform();
    },
    causes,
    mayBeNamedIn: (view) => namedIn?.includes(view.name) ?? true,
    settings: { ...runtime.settings, ...fn.configuration?.settings },
    secrets: fn.configuration?.secrets ?? {},
    log: runtime.log,
    get now() {
      return session.now;
    },
    signal,
    dryRun,
  };
}

function objectsThrough(reader: Reader): Objects {
  const writer = new Writer(reader);
  return {
    get: (view, ref) => reader.get(view, ref),
    list: (view, selector) => list(reader, view, selector as Selector),
    create: (view, manifest) => writer.create(view, manifest as Manifest),
    apply: (view, manifest) => writer.apply(view, manifest as Manifest),
    patch: (view, object, patch, options) => writer.patch(view, object, patch, options),
    setStatus: (view, object, status) => writer.setStatus(view, object, status),
    delete: (view, object) => writer.delete(view, object),
  };
}

function unwatchedThrough(reader: Reader): Unwatched {
  const { session } = reader;
  return {
    ...objectsThrough(reader),
    async review(view, spec) {
      reader.permit(view, 'review');
      const { apiVersion, kind, resource } = view;
      const options = { signal: session.signal };
      return session.show(
        view,
        await session.runtime.api.create({ apiVersion, resource }, { apiVersion, kind, spec }, options),
      );
    },
    version: (view) => currentVersion(reader, view),
    async getAt(view, ref, version) {
      for await (const { object } of objectsAt(reader, view, version, { ref })) return object;
      return undefined;
    },
    async *listAt(view, version) {
      for await (const { object } of objectsAt(reader, view, version)) yield object;
    },
    scanAt: (view, version, after) => objectsAt(reader, view, version, { after }),
    changesSince: (view, ref, version) => changesSince(reader, view, ref, version),
    async changedSince(view, ref, version) {
      const changes = changesSince(reader, view, ref, version);
      const { done } = await changes.next();
      await changes.return(undefined);
      return !done;
    },
    async attempt(seconds, work) {
      session.signal.throwIfAborted();
      const limit = new AbortController();
      const abort = (): void => limit.abort(new Error(`no answer within ${seconds} s`));
      const timer = setTimeout(abort, seconds * 1000);
      session.signal.addEventListener('abort', abort);
      const own = new Session(session.fn, session.runtime, limit.signal, session.dryRun);
      own.cache = session.cache;
      try {
        return await work(unwatchedThrough(new Reader(own, false)), limit.signal);
      } finally {
        clearTimeout(timer);
        session.signal.removeEventListener('abort', abort);
        session.writes.push(...own.writes);
        for (const [kind, version] of Object.entries(own.versions)) session.noteVersion({ kind }, version);
      }
    },
  };
}
