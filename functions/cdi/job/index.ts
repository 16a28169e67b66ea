/** Runs one Job for each target: made suspended, released only once it is known to be wanted, and replaced if stale. */
import type { Cluster, Ref, Resource } from '../../../adapters/reconciler/index.ts';
import {
  ANNOTATION,
  controlledBy,
  isJobPod,
  LABEL,
  newerFormatOf,
  NO_BACKUP_LABELS,
  refOf,
  refusedWrite,
  writersOf,
} from '../index.ts';
import { jobManifest, jobName, type JobPlan, type JobSetting, QEMU_ID, templateHash } from './manifest.ts';
import { hasRunOutOfTries, type JobState, type Obstacle, obstacleIn, stateOf, endOf } from './state.ts';
import {
  ClaimUser,
  type Job,
  JobNamespace,
  JobPod,
  JobSecret,
  LikelyClaimUser,
  type JobView,
  jobView,
  podsOf,
  Warning,
} from './views.ts';

export type { Container, JobPlan, PodVolume } from './manifest.ts';
export type { JobState, Obstacle } from './state.ts';

export interface JobRun extends JobPlan {
  /** The claim that the Job writes to. It is not released while another pod has that. */
  readonly writesTo?: Resource;
  /** That claim is a tenant's own, so a pod may come for it at any time. The Job then gives way. */
  readonly givesWay?: boolean;
  /** Why no Job should be made yet. */
  obstacle?(): Promise<Obstacle | undefined>;
  /** Must read again, live, that the volume is the same one and not finished. The Job is released only then. */
  isStillWanted(): Promise<boolean>;
}

/** `failures` counts the pods that have failed for this subject. */
export type JobReport = JobState & { readonly job: Required<Ref>; readonly failures: number };

/** The Jobs of one `task`, such as `import`. A function that runs them declares `writes`. */
export class Jobs {
  readonly view: JobView;
  readonly writes;

  constructor(readonly task: string) {
    this.view = jobView(task);
    this.writes = [this.view, 'create', 'patch', 'delete'] as const;
  }

  find(cluster: Cluster, target: Required<Ref>, namespace = target.namespace): Promise<Job | undefined> {
    return cluster.get(this.view, { namespace, name: jobName(this.task, target) });
  }

  /** Takes the Job one step further, and tells how it is doing. */
  async run(cluster: Cluster, run: JobRun): Promise<JobReport> {
    const ref = { namespace: run.namespace, name: jobName(this.task, run.target.metadata) };
    const job = await cluster.get(this.view, ref);
    const failures = job && isFor(job, run) ? failuresOf(job) : 0;
    const state = await this.#advance(cluster, run, job, failures).catch((error: unknown): JobState => {
      const { reason, message } = refusedWrite(error, 'Error');
      return { is: 'stuck', reason, message };
    });
    return { ...state, job: ref, failures };
  }

  /** Of the pod of the target's Job, if one runs. */
  async addressOf(cluster: Cluster, target: Required<Ref>): Promise<string | undefined> {
    const labels = { [LABEL.jobName]: jobName(this.task, target) };
    const pods = await cluster.list(JobPod, { namespace: target.namespace, labels });
    return pods.find(({ metadata, status }) => status?.phase === 'Running' && !metadata.deletionTimestamp)?.status
      ?.podIP;
  }

  /** Deletes the target's Job, in its own namespace unless another is given. */
  async remove(cluster: Cluster, target: Required<Ref>, namespace?: string): Promise<void> {
    const job = await this.find(cluster, target, namespace);
    if (job && !newerFormatOf(job)) await cluster.delete(this.view, job);
  }

  async #advance(cluster: Cluster, run: JobRun, job: Job | undefined, failures: number): Promise<JobState> {
    if (job?.metadata.deletionTimestamp) return { is: 'starting' };
    const newer = job && newerFormatOf(job);
    if (newer) return { is: 'stuck', ...newer };
    const state = job && isFor(job, run) && !job.spec?.suspend ? await this.#observe(cluster, run, job) : undefined;
    if (isGettingOn(state)) return state;

    const { image } = cluster.settings;
    if (!image) return { is: 'stuck', reason: 'Error', message: 'Jobs need an image: start kube-reflex with --image' };
    const setting = { task: this.task, image, ...(await identityIn(cluster, run.namespace)) };
    if (job && isCurrent(job, run, setting)) return state ?? this.#release(cluster, run, job);
    // A pod that has just started is left to finish, and the watch may not have told of it yet.
    const now = job && state && (await observe(cluster.live, job));
    if (isGettingOn(now)) return now;
    if (job) await cluster.delete(this.view, job);
    return this.#start(cluster, run, setting, failures);
  }

  async #observe(cluster: Cluster, run: JobRun, job: Job): Promise<JobState> {
    const state = await observe(cluster, job);
    if (!run.givesWay || !run.writesTo || state.is === 'succeeded' || state.is === 'failed') return state;
    const writer = (await writersOf(cluster, run.writesTo)).find((pod) => !isJobPod(pod));
    if (!writer) return state;
    await cluster.delete(this.view, job);
    return { is: 'stuck', ...inUse(run.writesTo, writer) };
  }

  async #start(cluster: Cluster, run: JobRun, setting: JobSetting, failures: number): Promise<JobState> {
    const obstacle = await run.obstacle?.();
    if (obstacle) return { is: 'stuck', ...obstacle };
    const job = await cluster.create(this.view, jobManifest(run, setting, failures));
    return job ? this.#release(cluster, run, job) : { is: 'starting' };
  }

  /** The Job is read before the volume is. So a reconcile that stalls in between can release only a Job that is gone. */
  async #release(cluster: Cluster, run: JobRun, job: Job): Promise<JobState> {
    if (!(await run.isStillWanted())) {
      await cluster.delete(this.view, job);
      return { is: 'starting' };
    }
    const obstacle = await claimInUse(cluster, run, job);
    if (obstacle) return { is: 'stuck', ...obstacle };
    const secretName = job.metadata.annotations?.[ANNOTATION.jobSecret];
    if (secretName && run.secret) await makeSecret(cluster, job, secretName, run.secret);
    await cluster.patch(this.view, job, { spec: { suspend: false } }, { despiteChanges: true });
    return { is: 'starting' };
  }
}

/** Secrets cannot be listed, so each has an owner, and goes with that. */
export async function makeSecret(
  cluster: Cluster,
  owner: Resource,
  name: string,
  stringData: Readonly<Record<string, string>>,
): Promise<void> {
  const metadata = { ...refOf(owner), name, labels: NO_BACKUP_LABELS, ownerReferences: [controlledBy(owner)] };
  await cluster.unwatched.create(JobSecret, { metadata, immutable: true, stringData });
}

/** OpenShift admits only the IDs that it gave the namespace. Anywhere else, QEMU's own serve best. */
export async function identityIn(cluster: Cluster, name: string): Promise<{ user: number; group: number }> {
  const ranges = (await cluster.get(JobNamespace, { name }))?.metadata.annotations ?? {};
  const user = parseInt(ranges[ANNOTATION.uidRange] ?? '') || QEMU_ID;
  return { user, group: parseInt(ranges[ANNOTATION.groupRange] ?? '') || user };
}

function isGettingOn(state?: JobState): state is Extract<JobState, { is: 'succeeded' | 'running' }> {
  return state?.is === 'succeeded' || state?.is === 'running';
}

function isFor({ metadata: { annotations = {} } }: Job, { subjectUid, marks }: JobRun): boolean {
  const wanted = marks?.annotations?.[ANNOTATION.source];
  return annotations[ANNOTATION.jobSubject] === subjectUid && (annotations[ANNOTATION.source] ?? wanted) === wanted;
}

/** A Job with no hash keeps its template until it has run out of tries. */
function isCurrent(job: Job, run: JobRun, setting: JobSetting): boolean {
  const hash = job.metadata.annotations?.[ANNOTATION.jobTemplate];
  return isFor(job, run) && !hasRunOutOfTries(job) && (hash === undefined || hash === templateHash(run, setting));
}

async function observe(cluster: Cluster, job: Job): Promise<JobState> {
  const seen = await cluster.list(JobPod, podsOf(job));
  // The result is on the pod, whose watch may be behind the Job's.
  const isBehind =
    endOf(job) &&
    !seen.some(({ status }) => status?.phase === (endOf(job)?.type === 'Complete' ? 'Succeeded' : 'Failed'));
  const pods = isBehind ? await cluster.live.list(JobPod, podsOf(job)) : seen;
  const state = stateOf(job, pods);
  if (state.is !== 'starting' && state.is !== 'retrying') return state;
  const pending = pods.find(({ status }) => status?.phase !== 'Failed');
  const { namespace, uid } = (pending ?? job).metadata;
  const warnings = await cluster.list(Warning, { namespace, keys: { about: uid } });
  const obstacle = obstacleIn(warnings, pending ? [] : pods);
  return obstacle ? { is: 'stuck', ...obstacle } : state;
}

/** Any pod may come for a tenant's own claim. For a temporary one, it is the pod of a Job that this one has replaced. */
async function claimInUse(
  cluster: Cluster,
  { namespace, writesTo, givesWay }: JobRun,
  job: Job,
): Promise<Obstacle | undefined> {
  if (!writesTo) return undefined;
  const keys = { claim: writesTo.metadata.name };
  const labels = givesWay ? {} : { [LABEL.jobName]: job.metadata.name };
  const [pod] = [
    ...(await cluster.list(LikelyClaimUser, { namespace, keys })),
    ...(await cluster.live.list(ClaimUser, { namespace, keys, labels })),
  ];
  return pod && inUse(writesTo, pod);
}

function inUse(claim: Resource, pod: Resource): Obstacle {
  const message = `waiting for pod ${pod.metadata.name} to stop using PVC ${claim.metadata.name}`;
  return { reason: 'TargetInUse', message };
}

function failuresOf({ metadata, status }: Job): number {
  return (Number(metadata.annotations?.[ANNOTATION.earlierFailures]) || 0) + (status?.failed ?? 0);
}
