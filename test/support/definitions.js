import { unique } from './wait.js';

/** A small CRD in a group of its own, whose objects take any fields. */
export function definitionOf({
  group = `${unique('g')}.test`,
  kind = 'Widget',
  scope = 'Namespaced',
  labels,
  annotations,
} = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, labels, annotations },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, subresources: { status: {} }, schema }],
    },
  };
}

export function objectOf({ spec }, metadata, fields) {
  return { apiVersion: `${spec.group}/v1`, kind: spec.names.kind, metadata, ...fields };
}
