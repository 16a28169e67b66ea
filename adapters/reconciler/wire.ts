// What the event source and a function say to each other. docs/events.md describes it for users.
import * as v from 'valibot';
import type { KubeObject, Labels } from '../kubernetes/objects.ts';
import { isObject } from '../runtime/json.ts';
import { parsed } from '../runtime/schemas.ts';

export const TYPE_PREFIX = 'dev.kube-reflex.';
export const REPLY_TYPE = `${TYPE_PREFIX}reconciled`;
export const OUTCOMES = ['changed', 'unchanged', 'waiting', 'blocked', 'failed'] as const;

export interface Ref {
  readonly namespace?: string;
  readonly name: string;
}

export interface TargetKey extends Ref {
  readonly kind: string;
}

export interface Cause extends TargetKey {
  readonly change: 'created' | 'changed' | 'deleting' | 'deleted';
  readonly apiVersion: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

/** The data of a wake-up. */
export interface Hints {
  readonly causes: readonly Cause[];
  /** The namers' views in which the event source has seen an object that names the target. Without it, any may. */
  readonly namedIn?: readonly string[];
  /** For a function with `cachedReads`. It counts only from a caller that has proved to be the event source. */
  readonly cache?: CacheOffer;
}

/** What a read finds: the resourceVersion of each object, by `namespace/name`. `null` if the kind is not installed. */
export type Found = Readonly<Record<string, string>> | null;

export interface CacheOffer {
  /** Takes a `Lookup`, for as long as the event source waits for this reconcile. */
  readonly url: string;
  readonly ticket: string;
  /** The digest of the function's views as the event source has them. */
  readonly views: string;
  /** By `readKey`, for the reads of the last reconcile. */
  readonly found: Readonly<Record<string, Found>>;
}

/** How long a lookup may wait for a watch to reach `notOlderThan`. */
export const CATCH_UP_MS = 8000;

export interface Lookup {
  readonly ticket: string;
  readonly read: Read;
  /** A resourceVersion. */
  readonly notOlderThan?: string;
}

/** `objects` are those of `found` that the event source holds. */
export interface LookedUp {
  readonly found: Found;
  readonly objects: readonly KubeObject[];
}

/** One object, or with no `name`, one list. */
export interface Read {
  readonly view?: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly labels?: Labels;
  readonly keys?: Readonly<Record<string, string>>;
  /** What was not there: the object, or its whole kind. */
  readonly missing?: 'object' | 'kind';
}

export const WRITE_VERBS = ['create', 'apply', 'patch', 'status', 'delete'] as const;
export type WriteVerb = (typeof WRITE_VERBS)[number];

export interface Write extends TargetKey {
  readonly verb: WriteVerb;
  readonly apiVersion: string;
  readonly resourceVersion?: string;
  /** The last resourceVersion of an object that the write removed, or began to remove. */
  readonly replaced?: string;
  /** In a dry run, the first few that would change in an object that exists. */
  readonly fields?: readonly string[];
}

/** Fields that a reconcile wrote, or found as it would have written them, and that no view sees. */
export interface Written extends TargetKey {
  readonly view?: string;
  readonly apiVersion: string;
  /** Of the object when it was as wanted. */
  readonly resourceVersion?: string;
  /** Without these two, any change to the object counts. */
  readonly fields?: readonly (readonly string[])[];
  readonly digest?: string;
}

export interface Reply {
  readonly outcome: (typeof OUTCOMES)[number];
  readonly reason?: string;
  readonly message?: string;
  readonly requeueAfterSeconds?: number;
  /** A timer that finds nothing to write doubles, up to this. */
  readonly maxRequeueSeconds?: number;
  readonly writes: readonly Write[];
  readonly reads: readonly Read[];
  /** The names of the work outside the cluster that was done, or in a dry run skipped. */
  readonly effects?: readonly string[];
  /** Without it, any change counts to an object that `writes` has changed. */
  readonly written?: readonly Written[];
  /** By kind, the newest resourceVersion that the API server showed the reconcile. Without it, every relist wakes the target. */
  readonly versions?: Readonly<Record<string, string>>;
  /** It is the first wake-up that this process has answered. */
  readonly coldStart?: boolean;
}

export function readKey({ view, namespace, name, labels, keys }: Read): string {
  return JSON.stringify([view, namespace, name, labels, keys]);
}

export function keyOf({ namespace = '', name }: Ref): string {
  // Joining makes a flat string, where adding would keep both parts.
  return [namespace, name].join('/');
}

export function refOf(key: string): Ref {
  const [namespace, name = ''] = key.split('/');
  return namespace ? { namespace, name } : { name };
}

export function isSettled({ outcome }: Pick<Reply, 'outcome'>): boolean {
  return outcome === 'changed' || outcome === 'unchanged';
}

export function subjectOf({ kind, namespace, name }: TargetKey): string {
  return namespace ? `${kind}/${namespace}/${name}` : `${kind}/${name}`;
}

export function parseSubject(subject: string): TargetKey | undefined {
  const [, kind, namespace, name] = /^([^/]+)\/(?:([^/]+)\/)?([^/]+)$/.exec(subject) ?? [];
  return kind && name ? { kind, namespace, name } : undefined;
}

const text = v.string();
const maybeText = v.nullish(text);
const named = { apiVersion: text, kind: text, namespace: maybeText, name: text };
const CauseSchema = v.object({ ...named, change: text, uid: text, resourceVersion: text });
const WrittenSchema = v.pipe(
  v.object({
    ...named,
    view: maybeText,
    resourceVersion: maybeText,
    fields: v.optional(v.array(v.array(text))),
    digest: v.optional(text),
  }),
  v.check(({ fields, digest }) => fields === undefined || digest !== undefined),
);
const ReadSchema = v.object({ ...named, name: maybeText, view: maybeText });
const OfferSchema = v.object({
  url: text,
  ticket: text,
  views: text,
  found: v.record(text, v.nullable(v.record(text, text))),
});
const LookupSchema = v.object({ ticket: text, read: ReadSchema, notOlderThan: v.optional(text) });
const ReplySchema = v.object({
  outcome: v.picklist(OUTCOMES),
  reason: maybeText,
  message: maybeText,
  requeueAfterSeconds: v.nullish(v.number()),
  maxRequeueSeconds: v.optional(v.number()),
  versions: v.optional(v.record(text, text)),
  reads: v.array(ReadSchema),
  writes: v.optional(v.array(v.object({ ...named, apiVersion: maybeText, verb: text, resourceVersion: maybeText }))),
  written: v.nullish(v.array(WrittenSchema)),
});

/** A hint that is malformed is left out. */
export function parseHints(data: unknown): Hints {
  const { causes, namedIn, cache } = isObject(data) ? data : {};
  return {
    causes: Array.isArray(causes) ? causes.filter((cause): cause is Cause => v.is(CauseSchema, cause)) : [],
    ...(v.is(v.array(text), namedIn) && { namedIn }),
    ...(v.is(OfferSchema, cache) && { cache }),
  };
}

export function isLookup(data: unknown): data is Lookup {
  return v.is(LookupSchema, data);
}

/** Throws, naming the field, unless `data` is a reply. */
export function parseReply(data: unknown): Reply {
  if (!isObject(data)) throw new Error('the data of a reply must be a JSON object');
  if (Object.keys(data).join() === 'outcome')
    throw new Error('the reply is an outcome alone: the function took us for an unauthenticated caller');
  parsed(ReplySchema, data, (path) => new Error(`the reply has no valid ${path}`));
  const { writes = [], written, requeueAfterSeconds } = data;
  return {
    ...data,
    writes,
    written: written ?? undefined,
    requeueAfterSeconds: requeueAfterSeconds ?? undefined,
  } as Reply;
}
