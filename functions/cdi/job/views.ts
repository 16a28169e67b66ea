import { ANNOTATION, LABEL, stringFields } from '../index.ts';
import { type Seen, view } from '../../../adapters/reconciler/index.ts';

const CONDITION = { type: 'string', status: 'string', reason: 'string', message: 'string' } as const;
const ENDING = { exitCode: 'number', reason: 'string', message: 'string' } as const;
const CONTAINER = {
  name: 'string',
  state: { waiting: { reason: 'string', message: 'string' }, running: {}, terminated: ENDING },
  lastState: { terminated: ENDING },
} as const;

const AnyJob = view({
  apiVersion: 'batch/v1',
  kind: 'Job',
  scope: 'namespaces',
  only: 'get',
  mayLag: true,
  fields: {
    metadata: {
      annotations: stringFields(
        ANNOTATION.jobVersion,
        ANNOTATION.jobSubject,
        ANNOTATION.source,
        ANNOTATION.jobTemplate,
        ANNOTATION.jobSecret,
        ANNOTATION.earlierFailures,
      ),
    },
    spec: { suspend: 'boolean' },
    status: { failed: 'number', conditions: [CONDITION] },
  },
});
export type Job = Seen<typeof AnyJob>;
export type JobView = typeof AnyJob;

export function jobView(task: string): JobView {
  return { ...AnyJob, name: `${task}-job`, labels: { [LABEL.task]: task } };
}

export const JobPod = view({
  name: 'JobPod',
  apiVersion: 'v1',
  kind: 'Pod',
  scope: 'namespaces',
  labels: { [LABEL.task]: true },
  only: 'list',
  mayLag: true,
  fields: {
    metadata: { creationTimestamp: 'string', labels: stringFields(LABEL.jobName, LABEL.jobUid, LABEL.task) },
    status: {
      phase: 'string',
      podIP: 'string',
      reason: 'string',
      message: 'string',
      conditions: [CONDITION],
      initContainerStatuses: [CONTAINER],
      containerStatuses: [CONTAINER],
    },
  },
});
export type JobPod = Seen<typeof JobPod>;

export function podsOf({ metadata: { namespace, uid } }: Job): { namespace?: string; labels: Record<string, string> } {
  return { namespace, labels: { [LABEL.jobUid]: uid } };
}

/** A pod that has not ended, by the claims that it mounts. */
export const ClaimUser = view({
  name: 'ClaimUser',
  apiVersion: 'v1',
  kind: 'Pod',
  scope: 'namespaces',
  where: [
    { path: 'status.phase', isNot: 'Succeeded' },
    { path: 'status.phase', isNot: 'Failed' },
  ],
  keys: { claim: 'spec.volumes.persistentVolumeClaim.claimName' },
  only: 'list',
  fields: { metadata: { labels: stringFields(LABEL.jobName) } },
});

/** The same, where whatever must be sure looks again, live. */
export const LikelyClaimUser: typeof ClaimUser = { ...ClaimUser, name: 'LikelyClaimUser', mayLag: true };

/** A refused pod and a failed mount are told nowhere but in Events. */
export const Warning = view({
  name: 'Warning',
  apiVersion: 'v1',
  kind: 'Event',
  scope: 'namespaces',
  where: [{ path: 'type', is: 'Warning' }],
  keys: { about: 'involvedObject.uid' },
  selectable: ['type', 'involvedObject.uid'],
  only: 'list',
  mayLag: true,
  fields: { metadata: { creationTimestamp: 'string' }, reason: 'string', message: 'string' },
});
export type Warning = Seen<typeof Warning>;

export const JobNamespace = view({
  apiVersion: 'v1',
  kind: 'Namespace',
  scope: 'cluster',
  only: 'get',
  mayLag: true,
  fields: { metadata: { annotations: stringFields(ANNOTATION.uidRange, ANNOTATION.groupRange) } },
});

/** Never read back, so no function is granted that for it. */
export const JobSecret = view({
  name: 'JobSecret',
  apiVersion: 'v1',
  kind: 'Secret',
  scope: 'namespaces',
  only: 'create',
  fields: {},
});
