// Polls, unpacks and serves the operator catalogs of OLM v1, in place of catalogd.
import { Router } from 'express';
import {
  blocked,
  type Cluster,
  defineFunction,
  done,
  failed,
  type Outcome,
  type Ref,
  waiting,
} from '../../adapters/reconciler/index.ts';
import { MIRROR_SETS } from '../../adapters/registry/in-cluster.ts';
import { CATALOGD_VIEWS, runningCatalogd } from './catalogd.ts';
import { PullSecret, ServiceAccount } from './credentials.ts';
import { keepMetadata } from './metadata.ts';
import { poll } from './poll.ts';
import { dropOtherDigests, storeOf } from './pull.ts';
import { type CatalogRecord, readRecord, RecordLease, writeRecord } from './record.ts';
import { isPollDue, secondsUntil, timerSeconds } from './schedule.ts';
import { lookUp } from './serve/look-up.ts';
import { contentRouter } from './serve/router.ts';
import { statusFrom } from './status.ts';
import { type Catalog, ClusterCatalog, FINALIZER, isWanted } from './views.ts';
import { dropContent, withdraw } from './withdraw.ts';

/** For `reflex invoke` with no `--external-url`: where a `reflex serve` on this machine would be. */
const DEFAULT_SERVER = 'http://127.0.0.1:8080';

export default defineFunction({
  name: 'on-catalog-poll',
  reconcilers: [{ target: ClusterCatalog, reconcile, absent }],
  reads: [...CATALOGD_VIEWS, ServiceAccount, ...MIRROR_SETS],
  writes: [
    [ClusterCatalog, 'patch', 'status'],
    [RecordLease, 'create', 'patch', 'delete'],
  ],
  unwatched: [[PullSecret, 'get']],
  finalizers: [[ClusterCatalog, FINALIZER]],
  // OLM gives up on a fetch after five minutes, and Knative by default on any request.
  deadlineSeconds: 280,
  routes(context) {
    const { settings, log } = context;
    const find = (name: string): ReturnType<typeof lookUp> => context.read((cluster) => lookUp(name, cluster));
    return Router().use('/catalogs', contentRouter({ store: storeOf(settings), log, lookUp: find }));
  },
});

async function reconcile(found: Catalog, cluster: Cluster): Promise<Outcome> {
  const catalogd = await runningCatalogd(cluster);
  if (catalogd) {
    const message = `catalogd is running; scale the Deployment ${catalogd} to zero to hand its catalogs over`;
    return waiting('CatalogdRunning', message, { event: 'none' });
  }
  if (!isWanted(found)) return withdraw(found, cluster);

  const catalog = await keepMetadata(found, true, cluster);

  // The finalizer, then content, then the record, then the status: each may be trusted by whoever sees the next.
  const stored = await readRecord(catalog, cluster);
  const last = stored.record;
  const polled = last && !isPollDue(catalog, last, cluster.now) ? last : await poll(catalog, last, cluster);
  const server = cluster.settings.externalUrl ?? last?.server ?? DEFAULT_SERVER;
  const record = { ...polled, server };
  if (!(await writeRecord(catalog, stored, record, cluster))) {
    return failed('Conflict', 'another pass recorded a poll first', { event: 'none' });
  }
  await cluster.setStatus(ClusterCatalog, catalog, statusFrom(catalog, record));

  if (record.served && !cluster.dryRun) await dropOtherDigests(catalog, record.served, cluster);
  return outcomeOf(catalog, record);
}

async function absent({ name }: Ref, cluster: Cluster): Promise<Outcome> {
  await dropContent(name, cluster);
  return done();
}

function outcomeOf(catalog: Catalog, record: CatalogRecord): Outcome {
  const now = new Date();
  if (!record.failure) return done({ requeueAfterSeconds: timerSeconds(catalog, record, now) });
  const { reason, message, notBefore } = record.failure;
  if (record.failure.blocked) return blocked(reason, message);
  const requeueAfterSeconds = Math.ceil(secondsUntil(notBefore, now));
  if (requeueAfterSeconds > 0) return waiting(reason, message, { requeueAfterSeconds, event: 'Warning' });
  return failed(reason, message);
}
