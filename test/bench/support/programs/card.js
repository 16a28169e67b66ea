import { view } from 'kube-reflex';

export const Card = view({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  scope: 'namespaces',
  labels: { card: true },
  fields: { data: { text: 'string' } },
});
