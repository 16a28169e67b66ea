// A provisioner, a snapshotter and a kubelet that move no bytes, so that what is left to measure is the controller.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus } from '../../../adapters/kubernetes/api-error.ts';
import { encodeResult } from '../../../functions/jobs/contract/result.ts';
import { SNAPSHOT_CRDS } from '../../../sandbox/node/snapshot-crds.ts';
import { DRIVER } from '../support/stage.js';
import { Mirror } from './mirror.js';

const SNAPSHOTS = 'snapshot.storage.k8s.io/v1';
const NODE = 'bench';
/** Long enough for a controller that keeps up to see the pod run, and to pay for reporting that. */
const RUN_MS = 1000;

const core = (resource) => ({ apiVersion: 'v1', resource });
const now = () => new Date().toISOString().replace(/\.\d+/, '');

/** Acts once on each object, when it first passes `isDue`. The object may be deleted meanwhile. */
function onceEach(isDue, act) {
  const begun = new Set();
  return async (object) => {
    if (begun.has(object.metadata.uid) || !isDue(object)) return;
    begun.add(object.metadata.uid);
    await act(object).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
  };
}

/** The PV binder names the provisioner. A claim with any other source than a snapshot is left to its populator. */
function wantsVolume({ metadata: { annotations = {} }, spec: { volumeName, dataSourceRef } }) {
  const isAsked = annotations['volume.kubernetes.io/storage-provisioner'] === DRIVER;
  return isAsked && !volumeName && (!dataSourceRef || dataSourceRef.kind === 'VolumeSnapshot');
}

async function provision(cluster, snapshots, { apiVersion, kind, metadata: { namespace, name, uid }, spec }) {
  const { storageClassName, accessModes, volumeMode, resources, dataSourceRef } = spec;
  if (dataSourceRef) await snapshots.when({ namespace, name: dataSourceRef.name }, ({ status }) => status?.readyToUse);
  await cluster.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: `pvc-${uid}`, annotations: { 'pv.kubernetes.io/provisioned-by': DRIVER } },
    spec: {
      storageClassName,
      accessModes,
      volumeMode,
      capacity: resources.requests,
      persistentVolumeReclaimPolicy: 'Delete',
      csi: { driver: DRIVER, volumeHandle: uid },
      claimRef: { apiVersion, kind, namespace, name, uid },
    },
  });
}

async function takeSnapshot(cluster, claims, snapshot) {
  const { namespace, name, uid } = snapshot.metadata;
  const { spec, status } = claims.get({ namespace, name: snapshot.spec.source.persistentVolumeClaimName });
  const content = await cluster.create({
    apiVersion: SNAPSHOTS,
    kind: 'VolumeSnapshotContent',
    metadata: { name: `snapcontent-${uid}` },
    spec: {
      driver: DRIVER,
      deletionPolicy: 'Delete',
      source: { volumeHandle: spec.volumeName },
      sourceVolumeMode: spec.volumeMode,
      volumeSnapshotRef: { namespace, name, uid },
    },
  });
  const taken = { boundVolumeSnapshotContentName: content.metadata.name, creationTime: now() };
  await cluster.patch(snapshot, { status: { ...taken, readyToUse: false } }, 'status');
  await sleep(RUN_MS);
  await cluster.patch(content, { status: { snapshotHandle: uid, readyToUse: true } }, 'status');
  await cluster.patch(snapshot, { status: { readyToUse: true, restoreSize: status.capacity.storage } }, 'status');
}

/** The pod gets no address, so nobody asks it for its progress. */
async function runPod(cluster, claims, pod) {
  const { namespace, name } = pod.metadata;
  for (const { persistentVolumeClaim: claim } of pod.spec.volumes ?? [])
    if (claim) await claims.when({ namespace, name: claim.claimName }, ({ status }) => status.phase === 'Bound');
  const binding = { metadata: { name }, target: { kind: 'Node', name: NODE } };
  await cluster.api.create({ ...core('pods'), namespace, name, subresource: 'binding' }, binding);
  const report = (phase, state) => {
    const ready = phase === 'Running';
    const containerStatuses = pod.spec.containers.map(({ name, image }) => ({ name, image, ready, state }));
    return cluster.patch(pod, { status: { phase, containerStatuses } }, 'status');
  };
  const startedAt = now();
  await report('Running', { running: { startedAt } });
  await sleep(RUN_MS);
  // CDI reads `message` from the same JSON.
  const message = encodeResult({ succeeded: true, message: 'Import Complete', labels: {} });
  await report('Succeeded', {
    terminated: { exitCode: 0, reason: 'Completed', message, startedAt, finishedAt: now() },
  });
}

/** Makes the stage's class a CSI one with snapshots, and serves it. Resolves with the mirrors that it keeps. */
export async function startStandIns(cluster) {
  await Promise.all(SNAPSHOT_CRDS.map((definition) => cluster.define(definition)));
  const metadata = { name: DRIVER };
  await cluster.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: NODE } });
  await cluster.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'CSIDriver',
    metadata,
    spec: { attachRequired: false },
  });
  const snapshotClass = { apiVersion: SNAPSHOTS, kind: 'VolumeSnapshotClass', metadata };
  await cluster.create({ ...snapshotClass, driver: DRIVER, deletionPolicy: 'Delete' });

  const serve = (address, isDue, act) => Mirror.of(cluster, address, onceEach(isDue, act));
  const always = () => true;
  const isOurs = ({ spec }) => spec.schedulerName === 'default-scheduler';
  const snapshots = await serve({ apiVersion: SNAPSHOTS, resource: 'volumesnapshots' }, always, (snapshot) =>
    takeSnapshot(cluster, claims, snapshot),
  );
  const claims = await serve(core('persistentvolumeclaims'), wantsVolume, (claim) =>
    provision(cluster, snapshots, claim),
  );
  const pods = await serve(core('pods'), isOurs, (pod) => runPod(cluster, claims, pod));
  return { claims, pods, snapshots };
}
