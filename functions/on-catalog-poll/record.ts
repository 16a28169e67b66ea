import { type Cluster, type Seen, view } from '../../adapters/reconciler/index.ts';
import { isObject, parseJson } from '../../adapters/runtime/json.ts';
import type { Catalog } from './views.ts';

const ANNOTATION = 'kube-reflex.dev/catalog-record';
const LABELS = { 'kube-reflex.dev/record': 'catalog' };
const VERSION = 1;

/** Every cluster has Leases, and expects them to change often. */
export const RecordLease = view({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  scope: 'system-namespace',
  labels: LABELS,
  only: 'get',
  fields: { metadata: { annotations: { [ANNOTATION]: 'string' } } },
});

/** All that is known of a catalog between passes. Its status follows from this alone. */
export interface CatalogRecord {
  /** The generation that the last poll was for. */
  readonly generation: number;
  /** The content server's address. */
  readonly server: string;
  /** The time of the last poll that succeeded. */
  readonly polledAt?: string;
  readonly served?: Served;
  /** Why the last poll failed, if it did. */
  readonly failure?: Failure;
}

export interface Served {
  /** The repository and digest. */
  readonly image: string;
  readonly unpackedAt: string;
  readonly generation: number;
}

export interface Failure {
  readonly reason: string;
  readonly message: string;
  /** Only an edit of the spec can help. */
  readonly blocked?: boolean;
  /** A digest that will always fail, and so is not downloaded again. */
  readonly badDigest?: string;
  /** Until when the registry asked to be left alone. */
  readonly notBefore?: string;
}

export interface Stored {
  readonly lease?: Seen<typeof RecordLease>;
  /** Absent too if it is damaged or of another version: one poll makes it anew. */
  readonly record?: CatalogRecord;
}

export async function readRecord(catalog: Catalog, cluster: Cluster): Promise<Stored> {
  const lease = await cluster.get(RecordLease, { name: leaseName(catalog) });
  const stored = parseJson(lease?.metadata.annotations?.[ANNOTATION] ?? '');
  return { lease, record: isRecord(stored) ? stored : undefined };
}

/** False, or a conflict, if another pass has written since `stored` was read: a slow poll never undoes a later one. */
export async function writeRecord(
  catalog: Catalog,
  { lease }: Stored,
  record: CatalogRecord,
  cluster: Cluster,
): Promise<boolean> {
  const { generation, server, polledAt, served, failure } = record;
  const json = JSON.stringify({ version: VERSION, generation, server, polledAt, served, failure });
  const annotations = { [ANNOTATION]: json };
  if (lease) return Boolean(await cluster.patch(RecordLease, lease, { metadata: { annotations } }));

  const { apiVersion, kind, metadata } = catalog;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  const created = await cluster.create(RecordLease, {
    metadata: { name: leaseName(catalog), labels: LABELS, annotations, ownerReferences },
    spec: { holderIdentity: metadata.name },
  });
  return created !== undefined;
}

export async function deleteRecord(catalog: Catalog, cluster: Cluster): Promise<void> {
  const { lease } = await readRecord(catalog, cluster);
  if (lease) await cluster.delete(RecordLease, lease);
}

/** By uid, so that a new catalog of the same name inherits nothing, and the garbage collector takes the old record. */
function leaseName({ metadata }: Catalog): string {
  return `catalog-${metadata.uid}`;
}

function isRecord(value: unknown): value is CatalogRecord {
  if (!isObject(value) || value.version !== VERSION) return false;
  const { generation, server, polledAt, served, failure } = value;
  const isTime = (time: unknown): boolean => typeof time === 'string' && !Number.isNaN(Date.parse(time));
  const isServed =
    isObject(served) &&
    /@sha\d+:/.test(String(served.image)) &&
    isTime(served.unpackedAt) &&
    isCount(served.generation);
  const isFailure = isObject(failure) && typeof failure.reason === 'string' && typeof failure.message === 'string';
  const isOutcome = failure === undefined ? isServed && isTime(polledAt) : isFailure && (isServed || !served);
  return isCount(generation) && typeof server === 'string' && isOutcome;
}

function isCount(value: unknown): boolean {
  return Number.isInteger(value) && Number(value) >= 0;
}
