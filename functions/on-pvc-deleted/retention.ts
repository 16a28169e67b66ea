/** `retentionPolicy: None`. The objects carry the policy themselves, so it holds however long the cron has been gone. */
import { type Cluster, done, type Outcome, type Ref, view } from '../../adapters/reconciler/index.ts';
import { CLEANUP_LABEL, CRON_LABEL } from './names.ts';
import { Claim, DataSource, DataVolume, Snapshot } from './views.ts';

/** In the order of deletion: no new clone should start, and a DataVolume would make its PVC again. */
export const DISPOSABLE_VIEWS = [DataSource, DataVolume, Claim, Snapshot].map(({ apiVersion, kind }) =>
  view({
    name: `Disposable${kind}`,
    apiVersion,
    kind,
    scope: 'namespaces',
    labels: { [CLEANUP_LABEL]: 'true' },
    keys: { cron: ['metadata', 'labels', CRON_LABEL] },
    fields: {},
  }),
);

export async function cleanUpAfter({ namespace, name }: Ref, cluster: Cluster): Promise<Outcome> {
  for (const kind of DISPOSABLE_VIEWS) {
    for (const object of await cluster.list(kind, { namespace, keys: { cron: name } }))
      await cluster.delete(kind, object);
  }
  return done();
}
