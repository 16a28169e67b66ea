import { SOURCE_ACCOUNT } from '../../adapters/knative/callers.ts';
import { REPLY_TYPE } from '../../adapters/reconciler/wire.ts';
import { type Document, metadataOf, type Plan } from './plan.ts';
import { profileOf } from './profiles.ts';
import { KNATIVE_SERVICE } from './services.ts';

export const BROKER = { apiVersion: 'eventing.knative.dev/v1', kind: 'Broker', name: 'kube-reflex' };

/** Wake-ups go to the function that they name, and replies to the event source. */
export function brokerAndTriggers(plan: Plan): Document[] {
  const { apiVersion, kind, name: broker } = BROKER;
  // The event source retries, under a new id. The Broker's own retries would bring replies that are thrown away.
  const delivery = { retry: 0 };
  const trigger = (name: string, attributes: object, ref: object): Document => ({
    apiVersion,
    kind: 'Trigger',
    metadata: metadataOf(plan, name),
    spec: { broker, filter: { attributes }, subscriber: { ref: { ...ref, name } }, delivery },
  });
  return [
    { apiVersion, kind, metadata: metadataOf(plan, broker, 'broker'), spec: { delivery } },
    ...plan.functions.map(({ name }) => trigger(name, { wakes: name }, KNATIVE_SERVICE)),
    trigger(SOURCE_ACCOUNT, { type: REPLY_TYPE }, { apiVersion: 'v1', kind: 'Service' }),
  ];
}

export function pingSources(plan: Plan): Document[] {
  return plan.functions
    .filter(({ name }) => profileOf(name).polls)
    .map(({ name }) => ({
      apiVersion: 'sources.knative.dev/v1',
      kind: 'PingSource',
      metadata: metadataOf(plan, name),
      spec: { schedule: '*/10 * * * *', sink: { ref: { ...KNATIVE_SERVICE, name } } },
    }));
}
