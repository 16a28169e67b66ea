import type { ReflexFunction } from '../../adapters/reconciler/index.ts';
import { type Document, labelsOf, metadataOf, type Plan } from './plan.ts';
import { functionEquipment, podTemplate } from './pods.ts';
import { CATALOG, profileOf } from './profiles.ts';

export const KNATIVE_SERVICE = { apiVersion: 'serving.knative.dev/v1', kind: 'Service' };

/** So that a pass which reaches its deadline can still say so. */
export const REPLY_ALLOWANCE_SECONDS = 15;

export function knativeService(plan: Plan, { name, deadlineSeconds }: ReflexFunction): Document {
  const { requests, concurrency } = profileOf(name);
  const { args, mounts } = functionEquipment(plan, [name]);
  const { metadata, spec } = podTemplate(plan, {
    component: name,
    account: name,
    args: ['serve', name, ...args],
    mounts,
    requests,
  });
  const annotations = {
    'autoscaling.knative.dev/min-scale': '0',
    // A claim that one node mounts cannot follow a second replica elsewhere.
    'autoscaling.knative.dev/max-scale': name === CATALOG && plan.catalogCache ? '1' : '4',
    'autoscaling.knative.dev/window': '6s',
    ...metadata.annotations,
  };
  return {
    ...KNATIVE_SERVICE,
    metadata: {
      ...metadataOf(plan, name),
      labels: { ...labelsOf(name), 'networking.knative.dev/visibility': 'cluster-local' },
    },
    spec: {
      template: {
        metadata: { ...metadata, annotations },
        spec: { ...spec, containerConcurrency: concurrency, timeoutSeconds: deadlineSeconds + REPLY_ALLOWANCE_SECONDS },
      },
    },
  };
}
