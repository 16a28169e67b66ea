/** Migrates imports and copies that were begun without the pipeline. */
import { type Cluster, type Ref, view } from '../../adapters/reconciler/index.ts';
import { onlyCopyFor } from '../cdi/clone/index.ts';
import { Claim, handOver, isStep, marksFor } from '../cdi/fill/index.ts';
import { importJobs } from '../cdi/import/index.ts';
import {
  ANNOTATION,
  controllerOf,
  FORMAT_VERSION,
  LABEL,
  newerFormatOf,
  readConfig,
  refOf,
  stringFields,
  versionFields,
} from '../cdi/index.ts';
import { jobName } from '../cdi/job/manifest.ts';
import { makeClaim } from './claim/create.ts';
import { filler } from './filler.ts';
import { isProgress, type Progress } from './progress.ts';
import { type DataVolume, isClone } from './views.ts';

export const UnmarkedJob = view({
  name: 'UnmarkedJob',
  apiVersion: 'batch/v1',
  kind: 'Job',
  scope: 'namespaces',
  labels: { [LABEL.task]: importJobs.task },
  where: [{ path: ['metadata', 'annotations', ANNOTATION.temporaryVersion], isNot: FORMAT_VERSION }],
  keys: { target: ['metadata', 'annotations', ANNOTATION.jobTarget] },
  mayLag: true,
  fields: {
    metadata: { annotations: { ...versionFields, ...stringFields(ANNOTATION.jobSubject) } },
    spec: { suspend: 'boolean', template: { spec: { containers: [{ volumeDevices: [{}] }] } } },
  },
});

/**
 * Gives an import Job the marks by which temporary objects are found. It leaves no marker on a device, so its successor
 * would take a half-written one for somebody's data. Without its template's hash, the Job is left to finish.
 */
export async function markImportJob(cluster: Cluster, target: Required<Ref>): Promise<void> {
  if (!cluster.mayBeNamedIn(UnmarkedJob)) return;
  const job = await cluster.get(UnmarkedJob, { ...target, name: jobName(importJobs.task, target) });
  if (!job || newerFormatOf(job)) return;
  const uid = job.metadata.annotations?.[ANNOTATION.jobSubject] ?? '';
  const { labels, annotations } = marksFor({
    filler,
    claim: { metadata: { ...target, uid } },
  });
  const hasDevice = job.spec?.template?.spec?.containers?.some(({ volumeDevices }) => volumeDevices);
  const isLeftToFinish = hasDevice && !job.spec?.suspend;
  const metadata = {
    labels,
    annotations: { ...annotations, ...(isLeftToFinish && { [ANNOTATION.jobTemplate]: null }) },
  };
  await cluster.patch(UnmarkedJob, job, { metadata }, { despiteChanges: true });
}

/** Such a copy came before its PVC, which is made for the copy's volume. */
export async function takeOnlyCopy(cluster: Cluster, volume: DataVolume): Promise<Progress | undefined> {
  const copy = isClone(volume) ? await onlyCopyFor(cluster, filler, volume) : undefined;
  if (!copy) return undefined;
  if (isStep(copy)) return { ...copy, phase: 'CloneInProgress' };
  const plan = {
    spec: copy.spec ?? {},
    annotations: { [ANNOTATION.cloneType]: 'copy' },
    config: await readConfig(cluster),
  };
  const claim = (await cluster.get(Claim, refOf(volume))) ?? (await makeClaim(cluster, volume, plan));
  if (isProgress(claim)) return claim;
  if (controllerOf(claim)?.uid !== volume.metadata.uid || claim.spec?.volumeName !== copy.spec?.volumeName)
    return undefined;
  return { ...(await handOver(cluster, copy, claim)), phase: 'RebindInProgress', claim };
}
