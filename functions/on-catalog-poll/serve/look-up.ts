import { once } from 'node:events';
import type { Cluster } from '../../../adapters/reconciler/index.ts';
import { parseReference } from '../../../adapters/registry/index.ts';
import { dropOtherDigests, storeOf, unpack } from '../pull.ts';
import { readRecord, type Served } from '../record.ts';
import { servedInStatus } from '../status.ts';
import { digestIn } from '../store.ts';
import { type Catalog, ClusterCatalog, isWanted } from '../views.ts';
import type { Found } from './router.ts';

/**
 * What the catalog's live status names, pulled again if this replica does not have it. Clients keep what they fetch
 * under the digest that they saw, so nothing else may be served in its place.
 */
export async function lookUp(name: string, cluster: Cluster): Promise<Found | undefined> {
  const store = storeOf(cluster.settings);
  const catalog = await cluster.get(ClusterCatalog, { name });
  const served = catalog && (servedInStatus(catalog) ?? (await recorded(catalog, cluster)));
  if (!catalog || !served) return undefined;

  // The digest decides what is pulled. The tag only admits the mirrors for tags, one of which may be its only source.
  const tag = /:(\w[\w.-]*)$/.exec(catalog.spec?.source?.image?.ref?.split('@')[0] ?? '')?.[1];
  const pinned = { ...parseReference(served.image), tag, digest: digestIn(served.image) };
  let content = await store.find(name, pinned.digest);
  if (!content) {
    content = await Promise.race([unpack(name, pinned, cluster), deadline(cluster.signal)]);
    await dropOtherDigests(catalog, served, cluster);
  }
  return { content, modified: new Date(served.unpackedAt) };
}

/** Stands in for a status that was wiped and is not yet repaired. */
async function recorded(catalog: Catalog, cluster: Cluster): Promise<Served | undefined> {
  return isWanted(catalog) ? (await readRecord(catalog, cluster)).record?.served : undefined;
}

async function deadline(signal: AbortSignal): Promise<never> {
  await once(signal, 'abort');
  throw new Error('the content is still being pulled');
}
