/** What every Job of ours looks like: restricted, with no API token and no mesh sidecar, and placed as CDI's pods are. */
import { createHash, randomBytes } from 'node:crypto';
import {
  ANNOTATION,
  CDI_GROUP,
  CDI_LABELS,
  type Config,
  controlledBy,
  FORMAT_VERSION,
  LABEL,
  type PodSpec,
} from '../index.ts';
import type { ManifestOf, ObjectMeta, Resource } from '../../../adapters/reconciler/index.ts';
import { EXIT_CODE } from '../../jobs/contract/result.ts';
import type { JobView } from './views.ts';

/** Where the image has the program. */
export const JOB_COMMAND = ['node', '/app/dist/job.js'];

/** The user and group that KubeVirt runs QEMU as. */
export const QEMU_ID = 107;

/** About ten minutes of tries. The runner then replaces the Job, so that failed pods do not pile up. */
const BACKOFF_LIMIT = 6;

/** As CDI has them, so that a namespace's quota admits the same pods. */
export const DEFAULT_RESOURCES = { requests: { cpu: '100m', memory: '60M' }, limits: { cpu: '750m', memory: '600M' } };

/** SSP's NetworkPolicies know CDI's pods by these. */
const ROLES: Partial<Record<string, string>> = {
  upload: 'cdi-upload-server',
  receive: 'cdi-upload-server',
  send: 'cdi-clone-source',
};
/** The API server sets them, and refuses a Job that has others. */
const JOB_LABELS = /^(batch\.kubernetes\.io\/|controller-uid$|job-name$)/;

const NO_SIDECAR = { 'sidecar.istio.io/inject': 'false' };

/** Its image is by default our own. */
export type Container = NonNullable<PodSpec['containers']>[number];
export type PodVolume = NonNullable<PodSpec['volumes']>[number];

export interface JobPlan {
  /** The namespace that the Job runs in. */
  readonly namespace: string;
  /** What the Job works for. It gives the Job its name, and owns it if they share a namespace. */
  readonly target: Resource;
  /** More labels and annotations of the Job itself. */
  readonly marks?: Pick<ObjectMeta, 'labels' | 'annotations'>;
  /** The uid of what is being filled. A Job made for another, or from another source, is replaced, however far it got. */
  readonly subjectUid: string;
  readonly config: Config;
  /** The arguments of job.js. */
  readonly args: readonly string[];
  /** More fields of the main container. */
  readonly container: Container;
  readonly initContainers?: readonly Container[];
  readonly volumes: readonly PodVolume[];
  /** Files for the pod's volume `secret`. They go into a Secret that the Job owns, and not into its spec. */
  readonly secret?: Readonly<Record<string, string>>;
  /** The tenant's own, for its NetworkPolicies. A change of them replaces no Job. */
  readonly podLabels?: Readonly<Record<string, string>>;
  readonly podAnnotations?: Readonly<Record<string, string>>;
  readonly nodeSelector?: Readonly<Record<string, string>>;
  /** The one node that the pod may run on. The scheduler still places it, so that waiting claims get bound. */
  readonly node?: string;
  readonly priorityClassName?: string;
  readonly serviceAccountName?: string;
}

export interface JobSetting {
  readonly task: string;
  readonly image: string;
  readonly user: number;
  readonly group: number;
}

/**
 * At most 63 characters, since it becomes a label of the pods. Tenants' clones share their source's namespace, so the
 * hash is too long for one of them to find a name that gives another's Job.
 */
export function jobName(task: string, { namespace = '', name }: { namespace?: string; name: string }): string {
  const readable = `${task}-${name.replaceAll('.', '-')}`.slice(0, 42).replace(/-+$/, '');
  return `${readable}-${hashOf([namespace, name]).slice(0, 20)}`;
}

export function jobManifest(plan: JobPlan, setting: JobSetting, earlierFailures: number): ManifestOf<JobView> {
  const { namespace, target, subjectUid } = plan;
  const name = jobName(setting.task, target.metadata);
  // The Secret of an earlier Job of this name may not have been collected yet.
  const secretName = plan.secret && `${name}-${randomBytes(8).toString('hex')}`;
  const volumes = secretName ? [...plan.volumes, secretVolume(secretName)] : plan.volumes;
  const template = podTemplate({ ...plan, volumes }, setting);
  return {
    metadata: {
      namespace,
      name,
      labels: { ...plan.marks?.labels, ...template.metadata.labels },
      annotations: {
        ...plan.marks?.annotations,
        [ANNOTATION.jobVersion]: FORMAT_VERSION,
        [ANNOTATION.jobTarget]: target.metadata.name,
        [ANNOTATION.jobTargetNamespace]: target.metadata.namespace,
        [ANNOTATION.jobSubject]: subjectUid,
        [ANNOTATION.jobTemplate]: templateHash(plan, setting),
        [ANNOTATION.earlierFailures]: String(earlierFailures),
        [ANNOTATION.jobSecret]: secretName,
      },
      ownerReferences: target.metadata.namespace === namespace ? [controlledBy(target)] : undefined,
    },
    spec: {
      suspend: true,
      backoffLimit: BACKOFF_LIMIT,
      // With a failure policy, a pod is replaced only once it has stopped, so two never write at once.
      podFailurePolicy: {
        rules: [
          {
            action: 'FailJob',
            onExitCodes: { containerName: setting.task, operator: 'In', values: [EXIT_CODE.permanent] },
          },
        ],
      },
      template: {
        ...template,
        metadata: { ...template.metadata, labels: { ...podLabelsOf(plan, setting), ...template.metadata.labels } },
      },
    },
  };
}

function podLabelsOf({ podLabels = {} }: JobPlan, { task }: JobSetting): Record<string, string> {
  const own = Object.entries(podLabels).filter(([key]) => !JOB_LABELS.test(key));
  return { ...Object.fromEntries(own), [CDI_GROUP]: ROLES[task] ?? 'importer' };
}

/** Being optional, a missing Secret is named by the Job at once. */
export function secretVolume(secretName: string): PodVolume {
  return { name: 'secret', secret: { secretName, optional: true } };
}

export function templateHash(plan: JobPlan, setting: JobSetting): string {
  return hashOf(podTemplate(plan, setting)).slice(0, 16);
}

export function podTemplate(
  plan: Omit<JobPlan, 'namespace' | 'target' | 'subjectUid'>,
  setting: JobSetting,
): { metadata: ObjectMeta; spec: PodSpec } {
  const { config, node } = plan;
  const { nodeSelector, affinity, tolerations } = config.workload ?? {};
  const complete = (container: Container): Container => ({
    image: setting.image,
    imagePullPolicy: container.image ? undefined : config.imagePullPolicy,
    resources: config.podResourceRequirements ?? DEFAULT_RESOURCES,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    ...container,
  });
  const onNode = {
    nodeSelectorTerms: [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node ?? ''] }] }],
  };
  return {
    metadata: {
      labels: {
        ...CDI_LABELS,
        ...NO_SIDECAR,
        'app.kubernetes.io/managed-by': 'kube-reflex',
        [LABEL.task]: setting.task,
      },
      annotations: { ...plan.podAnnotations, ...NO_SIDECAR, 'linkerd.io/inject': 'disabled' },
    },
    spec: {
      restartPolicy: 'Never',
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      serviceAccountName: plan.serviceAccountName,
      priorityClassName: plan.priorityClassName,
      imagePullSecrets: config.imagePullSecrets,
      nodeSelector: { ...nodeSelector, ...plan.nodeSelector },
      affinity: node ? { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: onNode } } : affinity,
      tolerations,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: setting.user,
        fsGroup: setting.group,
        // Disks and containerDisks are often readable by QEMU's group alone.
        supplementalGroups: [QEMU_ID],
        seccompProfile: { type: 'RuntimeDefault' },
      },
      initContainers: plan.initContainers?.map(complete),
      containers: [complete({ name: setting.task, command: JOB_COMMAND, args: plan.args, ...plan.container })],
      volumes: plan.volumes,
    },
  };
}

function hashOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex');
}
