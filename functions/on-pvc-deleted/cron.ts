import { blocked, type Cluster, type Outcome } from '../../adapters/reconciler/index.ts';
import { collectGarbage, relabelImports, takeUp } from './imports/collect.ts';
import { keepImported } from './imports/index.ts';
import { claimDataSource, copyToServe, pointDataSource } from './managed-source.ts';
import { CDI_FINALIZER, RECORD } from './names.ts';
import { poll } from './poll/index.ts';
import { writtenRecord } from './records.ts';
import { cleanUpAfter } from './retention.ts';
import { faultIn } from './spec.ts';
import { haltedStatus, outcomeOf, statusOf } from './status.ts';
import { Cron } from './views.ts';

export async function reconcileCron(found: Cron, cluster: Cluster): Promise<Outcome> {
  if (found.metadata.deletionTimestamp) return letGo(cluster, found);
  const fault = faultIn(found);
  if (fault) return halt(cluster, found, blocked('InvalidSpec', fault));
  const managed = await claimDataSource(cluster, found);
  if (managed.rival) {
    const message = `DataSource ${found.spec?.managedDataSource ?? ''} is managed by DataImportCron ${managed.rival}; delete one of the two crons`;
    return halt(cluster, found, blocked('ErrDataSourceAlreadyManaged', message));
  }

  const { cron, outcome: polling } = await poll(cluster, found);
  const current = await keepImported(cluster, cron);
  const served = await copyToServe(cluster, cron, managed, current);

  // The import, then the DataSource, then the status, and only then is anything older removed.
  if (current?.usableAs || current?.awaitsSnapshot) await takeUp(cluster, cron, current, managed.isOurs);
  await pointDataSource(cluster, cron, managed, served);
  if (current && current.name === served?.name) {
    const annotations = { [RECORD.lastImport]: writtenRecord({ digest: current.digest }) };
    await cluster.patch(Cron, cron, { metadata: { annotations } });
  }
  const facts = { cron, polling, current, served, ownsDataSource: managed.isOurs };
  await cluster.setStatus(Cron, cron, statusOf(facts, cluster.now));
  const imports = await relabelImports(cluster, cron);
  if (served && current?.usableAs) await collectGarbage(cluster, cron, imports, served);
  return outcomeOf(facts);
}

async function letGo(cluster: Cluster, cron: Cron): Promise<Outcome> {
  const outcome = await cleanUpAfter(cron.metadata, cluster);
  const finalizers = cron.metadata.finalizers?.filter((each) => each !== CDI_FINALIZER);
  await cluster.patch(Cron, cron, { metadata: { finalizers } });
  return outcome;
}

async function halt(cluster: Cluster, cron: Cron, outcome: Outcome): Promise<Outcome> {
  await cluster.setStatus(Cron, cron, haltedStatus(cron, outcome));
  return outcome;
}
