import { hasStatus } from '../kubernetes/api-error.ts';
import { nameSelector } from '../kubernetes/objects.ts';
import { HistoryGone } from './cluster.ts';
import { isPossible, type Reader } from './reader.ts';
import { admits, needsMetadataOnly, type Resource, type View } from './view.ts';
import type { Ref } from './wire.ts';

/** Small, because these are whole objects of any size. */
const PAGE_SIZE = 100;

export async function currentVersion(reader: Reader, view: View): Promise<string> {
  const { session } = reader;
  reader.permit(view, 'list');
  const address = session.locate(view, {});
  const options = { query: { limit: 1 }, metadataOnly: true, signal: session.signal };
  if (address) for await (const page of session.runtime.api.pages(address, options)) return page.resourceVersion;
  throw new Error(`cannot list ${view.kind}`);
}

/** A view's objects as they were at `version`, or with a name, that one alone. */
export async function* objectsAt<T extends Resource>(
  reader: Reader,
  view: View<T>,
  version: string,
  ref: Partial<Ref> = {},
): AsyncGenerator<T> {
  const { session } = reader;
  reader.permit(view, 'list');
  if (!/^[1-9]\d{0,17}$/.test(version)) throw new HistoryGone(`${JSON.stringify(version)} is not a resourceVersion`);
  const address = session.locate(view, ref);
  if (!isPossible(address)) return;
  // Only a list can ask for an exact version.
  const fieldSelector = ref.name === undefined ? undefined : nameSelector(ref.name);
  const query = { resourceVersion: version, resourceVersionMatch: 'Exact', fieldSelector, limit: PAGE_SIZE };
  const options = { ...session.optionsFor(view), query, metadataOnly: needsMetadataOnly(view) };
  try {
    for await (const { items } of session.runtime.api.pages({ ...address, name: undefined }, options)) {
      yield* items.filter((whole) => admits(view, whole)).map((whole) => session.show(view, whole));
    }
  } catch (error) {
    const isYetToCome = hasStatus(error, 504) && JSON.stringify(error.details).includes('ResourceVersionTooLarge');
    if (hasStatus(error, 410) || isYetToCome) throw new HistoryGone(`the cluster has no state at version ${version}`);
    throw error;
  }
}

/** Only a watch tells of an object that came and went between two versions. */
export async function changedSince(reader: Reader, view: View, ref: Ref, version: string): Promise<boolean> {
  const { session } = reader;
  reader.permit(view, 'watch');
  const address = session.locate(view, ref);
  if (!isPossible(address)) return false;
  const query = { resourceVersion: version, fieldSelector: nameSelector(ref.name) };
  const options = { query, metadataOnly: true, signal: session.signal };
  try {
    for await (const { type } of session.runtime.api.watch({ ...address, name: undefined }, 1, options)) {
      if (type !== 'BOOKMARK') return true;
    }
    return false;
  } catch (error) {
    throw hasStatus(error, 410) ? new HistoryGone(`the cluster has no changes since version ${version}`) : error;
  }
}
