/** The `copy` strategy: a sender beside the source streams to a receiver beside the target. It works on any storage. */
import { type Cluster, isQuotaRefusal } from '../../../adapters/reconciler/index.ts';
import { receiveContainer, sendContainer } from '../../jobs/contract/clone.ts';
import {
  isStep,
  labelOfJob,
  marksFor,
  type Order,
  type Plan,
  remedyFor,
  type Source,
  type Step,
  stepOf,
  working,
  type Writable,
  type Written,
} from '../fill/index.ts';
import { ANNOTATION, modeOf, refOf } from '../index.ts';
import type { JobReport, JobRun } from '../job/index.ts';
import { secretVolume } from '../job/manifest.ts';
import type { JobPod } from '../job/views.ts';
import { type Link, linkFor, receivers, senders } from './link.ts';
import { whileQueued, yieldToOlder } from './queue.ts';
import { type Readable, readableOf, whyNotReadable } from './readable.ts';
import { type CloneSource, whyInUse } from './source.ts';

export interface CloneWishes {
  readonly source: CloneSource;
  readonly preallocation: boolean;
  /** For pods in the source's namespace. The claim's annotation tells it for those beside the claim. */
  readonly priorityClassName?: string;
}

interface Copy extends CloneWishes {
  readonly order: Order;
  readonly volume: Writable;
  readonly readable: Readable;
  readonly link: Link;
}

export function copySource({ bytes }: Plan, wishes: CloneWishes): Source {
  const { source, preallocation } = wishes;
  return {
    ...source,
    preallocation,
    tasks: [senders.task, receivers.task],
    temporary: { phase: 'HostClone', plan: async (cluster) => (await whyNotReadable(cluster, source)) ?? { bytes } },
    async write(cluster, order, volume) {
      const readable = await readableOf(cluster, order, source);
      // A Job names its source, and would read the next claim of that name before it is filled.
      if (isStep(readable)) return stopCopying(cluster, order, readable);
      const isHeld = readable.obstacle && !(await receivers.find(cluster, refOf(order.claim)));
      const obstacle = isHeld ? readable.obstacle : await whileQueued(cluster, order);
      if (obstacle) return stopSending(cluster, order, obstacle);
      const link = await linkFor(cluster, order);
      if (!link) return working('HostClone', 'making the NetworkPolicies of the copy');
      return advance(cluster, { ...wishes, order, volume, readable, link });
    },
  };
}

/** Whether a volume of this order has a disk.img that was made for a smaller one. */
export function growsDisk({ claim, bytes }: Order, sourceBytes: number): boolean {
  const isArchive = claim.metadata.annotations?.[ANNOTATION.contentType] === 'archive';
  return !isArchive && claim.spec?.volumeMode !== 'Block' && bytes > sourceBytes;
}

async function advance(cluster: Cluster, copy: Copy): Promise<Step | Written> {
  const { order, readable } = copy;
  const receiver = await receive(cluster, copy);
  if (receiver.is === 'succeeded') return written(cluster, copy, receiver);
  // The receiver is the Job that the tenant can reach, and the sender follows its pod.
  const stepFor = async (job: JobReport): Promise<Step> => {
    if (job.is === 'retrying' && job.reason === 'InvalidCredentials') await copy.link.renew();
    return stepOf(
      job,
      'HostClone',
      remedyFor(job.is === 'failed' ? job.reason : '', labelOfJob(receiver), order.claim.metadata.name),
    );
  };
  if (receiver.is !== 'running' || !receiver.pod.status?.podIP) {
    const step = await stepFor(receiver);
    return stopSending(cluster, order, receiver.is === 'failed' ? step : (readable.obstacle ?? step));
  }
  // The sender would notice a writer too, but only by reading everything in vain.
  const isGoing = readable.claim.metadata.deletionTimestamp !== undefined;
  if (readable.obstacle && !isGoing) return stopSending(cluster, order, readable.obstacle);

  const sender = await send(cluster, copy, receiver.pod);
  const isCrowdedOut =
    sender.is === 'stuck' && isQuotaRefusal(sender.message) && sender.job.namespace === receiver.job.namespace;
  const queued = isCrowdedOut && (await yieldToOlder(cluster, order, receiver.pod));
  if (queued) return stopCopying(cluster, order, queued);
  const step = await stepFor(sender);
  // A source that is being deleted stays for as long as the sender has a pod, so only one that gets on may keep it.
  if (isGoing && !step.isUnderWay) await stopSending(cluster, order, step);
  return readable.obstacle ?? step;
}

/** A receiver that was made for an earlier PVC of the source's name is replaced, however far it got. */
function receive(cluster: Cluster, { order, volume, readable, link }: Copy): Promise<JobReport> {
  return receivers.run(cluster, {
    ...volume.run,
    subjectUid: [volume.run.subjectUid, readable.claim.metadata.uid, link.keyName].join('/'),
    args: ['receive'],
    container: receiveContainer({ ...volume.destination, growsDisk: growsDisk(order, readable.bytes) }),
    volumes: [...volume.run.volumes, secretVolume(link.keyName)],
    priorityClassName: order.claim.metadata.annotations?.[ANNOTATION.priorityClassName],
    obstacle: unlessReadable(readable),
  });
}

function send(cluster: Cluster, copy: Copy, receiver: JobPod): Promise<JobReport> {
  const { order, source, readable, link } = copy;
  const { metadata, spec } = readable.claim;
  const sourceMode = modeOf(spec?.volumeMode);
  // Read-only spares a file system the kubelet's change of ownership, but some drivers refuse it for a device.
  const readOnly = sourceMode === 'Filesystem' || spec?.accessModes?.every((mode) => mode === 'ReadOnlyMany');
  return senders.run(cluster, {
    namespace: source.namespace,
    target: order.target,
    marks: marksFor(order, source.namespace),
    subjectUid: receiver.metadata.uid,
    config: order.config,
    args: ['send'],
    container: sendContainer({ sourceMode, receiverAddress: receiver.status?.podIP ?? '' }),
    volumes: [
      { name: 'source', persistentVolumeClaim: { claimName: metadata.name, readOnly } },
      secretVolume(link.keyName),
    ],
    priorityClassName: copy.priorityClassName,
    obstacle: unlessReadable(readable),
    async isStillWanted() {
      await cluster.confirm();
      const inUse =
        source.kind === 'PersistentVolumeClaim' && (await whyInUse(cluster.live, readable.claim, 'HostClone'));
      return !inUse && copy.volume.run.isStillWanted();
    },
  });
}

function unlessReadable({ obstacle }: Readable): JobRun['obstacle'] {
  return () => Promise.resolve(obstacle && { reason: 'CloneSourceNotReady', message: 'the source is not ready' });
}

async function stopCopying(cluster: Cluster, order: Order, step: Step): Promise<Step> {
  await receivers.remove(cluster, refOf(order.claim));
  return stopSending(cluster, order, step);
}

async function stopSending(cluster: Cluster, { claim, source }: Order, step: Step): Promise<Step> {
  await senders.remove(cluster, refOf(claim), source.namespace);
  return step;
}

async function written(
  cluster: Cluster,
  { order, preallocation }: Copy,
  { result }: Extract<JobReport, { is: 'succeeded' }>,
): Promise<Written> {
  if (result?.isPartial)
    await cluster.event(order.target, { type: 'Warning', reason: 'FilesLeftOut', message: result.message });
  return { annotations: { [ANNOTATION.cloneOf]: 'true', [ANNOTATION.preallocated]: String(preallocation) } };
}
