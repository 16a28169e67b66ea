import { defineFunction, type Reconciler, type ReflexFunction } from '../../../../adapters/reconciler/index.ts';
import type { Site } from '../site.ts';
import { Consumer, expand } from './expand.ts';
import { provision, reclaim } from './provision.ts';
import { Claim, Content, Snapshot, StorageClass, Volume } from './views.ts';

const COPY_DEADLINE_SECONDS = 600;

/** The stand-in for a CSI driver and its sidecars. */
export function csiDriver(site: Site): ReflexFunction {
  const claims: Reconciler<Claim> = {
    target: Claim,
    reconcile: (claim, cluster) => (claim.spec?.volumeName ? expand : provision)(site, claim, cluster),
  };
  const volumes: Reconciler<Volume> = {
    target: Volume,
    reconcile: (volume, cluster) => reclaim(site, volume, cluster),
  };
  return defineFunction({
    name: 'stand-in-csi-driver',
    reconcilers: [claims, volumes],
    reads: [StorageClass, Snapshot, Content, Consumer],
    writes: [
      [Claim, 'status'],
      [Volume, 'create', 'patch', 'delete'],
    ],
    deadlineSeconds: COPY_DEADLINE_SECONDS,
  });
}
