import { opaque, type Seen, view } from '../../adapters/reconciler/index.ts';

export const NAME = 'on-crd-deleted';
export const GUARD_LABEL = 'kube-reflex.dev/guard';
export const RECORD_LABEL = 'kube-reflex.dev/record';
export const GROUP_PREFIX = 'group.';

export interface DefinitionSpec {
  readonly group: string;
  readonly scope: 'Cluster' | 'Namespaced';
  readonly names: { readonly kind: string; readonly plural: string };
  readonly versions: readonly {
    readonly name: string;
    readonly served: boolean;
    readonly storage: boolean;
    readonly subresources?: { readonly status?: object };
  }[];
}

export interface FieldsEntry {
  readonly manager?: string;
  readonly operation?: string;
  readonly subresource?: string;
  readonly fieldsV1?: Readonly<Record<string, unknown>>;
}

const definitions = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  scope: 'cluster',
} as const;
const configMaps = { apiVersion: 'v1', kind: 'ConfigMap', scope: 'system-namespace' } as const;
const guardLabel = { metadata: { labels: { [GUARD_LABEL]: 'string' } } } as const;

/** The CRDs that ask for a guard themselves. One guarded by its group is a target because its record names it. */
export const Labelled = view({
  ...definitions,
  name: 'Labelled',
  labels: { [GUARD_LABEL]: true },
  where: [{ path: ['metadata', 'labels', GUARD_LABEL], isNot: 'false' }],
  fields: guardLabel,
});

/** Any CRD, without its bulk. Its name is always `<plural>.<group>`. */
export const Heading = view({
  ...definitions,
  name: 'Heading',
  keys: { group: { path: 'metadata.name', pattern: '^[^.]+\\.(.+)$' } },
  fields: guardLabel,
});

export const Definition = view({
  ...definitions,
  exactNumbers: true,
  fields: {
    metadata: {
      labels: { '*': 'string' },
      annotations: { '*': 'string' },
      finalizers: ['string'],
      managedFields: opaque<readonly FieldsEntry[]>(),
    },
    spec: opaque<DefinitionSpec>(),
    status: { conditions: [{ type: 'string', status: 'string', message: 'string' }] },
  },
});
export type Definition = Seen<typeof Definition>;

export const RecordMap = view({
  ...configMaps,
  name: 'Record',
  labels: { [RECORD_LABEL]: 'crd' },
  keys: { crd: 'data.crd', kind: 'data.kind' },
  fields: { data: { '*': 'string' }, binaryData: { '*': 'string' } },
});
export type RecordMap = Seen<typeof RecordMap>;

/** A ConfigMap named `group.<API group>` that carries the guard label. Users may write it themselves. */
export const Group = view({
  ...configMaps,
  name: 'Group',
  labels: { [GUARD_LABEL]: true },
  fields: { ...guardLabel, data: { version: 'string' } },
});
export type Group = Seen<typeof Group>;

export const StashPart = view({
  apiVersion: 'v1',
  kind: 'Secret',
  scope: 'system-namespace',
  fields: { data: { '*': 'string' } },
});
export type StashPart = Seen<typeof StashPart>;
