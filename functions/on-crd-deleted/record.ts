// The stored form of a guard record. docs/compatibility.md describes it.
import { isDeepStrictEqual } from 'node:util';
import type { Manifest } from '../../adapters/reconciler/index.ts';
import { messageOf } from '../../adapters/runtime/errors.ts';
import { asStored, isObject } from '../../adapters/runtime/json.ts';
import { type Guard, isGuard } from './guard.ts';
import { isOurs } from './ownership.ts';
import { pack, shortName, unpack } from './packing.ts';
import { type Definition, type DefinitionSpec, type FieldsEntry, RECORD_LABEL, type RecordMap } from './views.ts';

export const FORMAT_VERSION = '1';
const DEFINITION_KEY = 'definition.json.gz';

/** What it takes to make a CRD again. */
export interface Saved {
  readonly metadata: {
    readonly name: string;
    readonly labels?: Readonly<Record<string, string>>;
    readonly annotations?: Readonly<Record<string, string>>;
    readonly managedFields?: readonly FieldsEntry[];
  };
  readonly spec: DefinitionSpec;
}

/** The objects that one deletion took. */
export interface Stash {
  /** The resourceVersion at which the deletion began. */
  readonly version: string;
  /** How many Secrets they were put in. Absent while they are in the cluster's history alone. */
  readonly parts?: number;
}

export interface Incarnation {
  readonly uid: string;
  /** A version at which it existed. */
  readonly resourceVersion: string;
  /** Its deletion has begun, and has been given a stash or reported as lost. */
  readonly isStashNoted?: boolean;
}

export interface GuardRecord {
  readonly definition: Saved;
  readonly guard: Guard;
  /** The CRD that the record follows. Absent once that is known to be gone. */
  readonly incarnation?: Incarnation;
  /** Oldest first. */
  readonly stashes: readonly Stash[];
  /** The last few times, to tell a fight by. */
  readonly recreatedAt: readonly string[];
  /** The last state could not be known, and that is yet to be reported. */
  readonly isInDoubt?: boolean;
  /** Someone else made the CRD again, unguarded. The record stays only until its objects are back. */
  readonly isLeaving?: boolean;
}

export class UnreadableRecord extends Error {
  constructor(
    message: string,
    readonly isNewer = false,
  ) {
    super(message);
  }
}

export function recordName(crd: string): string {
  return `crd.${shortName(crd)}`;
}

/** Owners and finalizers are left out: whoever they stood for may be gone, and would take the new CRD along. */
export function savedFrom({ metadata: { name, labels, annotations, managedFields }, spec }: Definition): Saved {
  const authors = managedFields?.filter((entry) => !entry.subresource && !isOurs(entry));
  return asStored({ metadata: { name, labels, annotations, managedFields: authors }, spec: spec as DefinitionSpec });
}

export function newRecord(definition: Definition, guard: Guard): GuardRecord {
  const { uid, resourceVersion } = definition.metadata;
  return {
    definition: savedFrom(definition),
    guard,
    incarnation: { uid, resourceVersion },
    stashes: [],
    recreatedAt: [],
  };
}

export function isSameRecord(one: GuardRecord, other: GuardRecord): boolean {
  return isDeepStrictEqual(asStored(one), asStored(other));
}

export function kindKey(group: string, kind: string): string {
  return `${kind}.${group}`;
}

export function encodeRecord({ definition, ...state }: GuardRecord): Manifest {
  const { metadata, spec } = definition;
  return {
    metadata: { name: recordName(metadata.name), labels: { [RECORD_LABEL]: 'crd' } },
    data: {
      version: FORMAT_VERSION,
      crd: metadata.name,
      kind: kindKey(spec.group, spec.names.kind),
      state: JSON.stringify(state),
    },
    binaryData: { [DEFINITION_KEY]: pack(definition) },
  };
}

export function decodeRecord({ metadata, data = {}, binaryData = {} }: RecordMap): GuardRecord {
  const where = `the record ${metadata.namespace ?? ''}/${metadata.name}`;
  if (data.version !== FORMAT_VERSION && Number(data.version) > 0) {
    throw new UnreadableRecord(`${where} has format ${data.version ?? ''}: upgrade kube-reflex`, true);
  }
  try {
    const state: unknown = JSON.parse(data.state ?? '');
    const definition = unpack(binaryData[DEFINITION_KEY]) as Saved;
    const isWhole = isObject(state) && isGuard(state.guard) && [state.stashes, state.recreatedAt].every(Array.isArray);
    if (!isWhole || !Array.isArray(definition.spec.versions)) throw new Error('fields are missing');
    if (recordName(definition.metadata.name) !== metadata.name) throw new Error('it holds another CRD');
    return { ...(state as unknown as GuardRecord), definition };
  } catch (error) {
    throw new UnreadableRecord(
      `${where} is damaged (${messageOf(error)}): install the CRD again, or delete the record`,
    );
  }
}
