/** The names, labels and annotations by which temporary objects are found again. */
import { createHash } from 'node:crypto';
import type { Ref, Resource } from '../../../adapters/reconciler/index.ts';
import { ANNOTATION, FORMAT_VERSION, LABEL, NO_BACKUP_LABELS } from '../index.ts';
import type { FILLER_KINDS, Marked } from './views.ts';

const PREFIXES = [
  'tmp-pvc',
  'tmp-source-pvc',
  'tmp-scratch',
  'tmp-snapshot',
  'tmp-send',
  'tmp-receive',
  'volume-clone-source',
  'volume-import-source',
  'volume-upload-source',
] as const;
export type Prefix = (typeof PREFIXES)[number];

export const UID = '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}';
const TEMPORARY_NAME = new RegExp(`^(${PREFIXES.join('|')})-${UID}$`);

export interface SourceName {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export interface Marks {
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
}

/** What an object is made for. `claim` may be the DataVolume of the same name. */
export interface Purpose {
  readonly filler: { readonly kind: (typeof FILLER_KINDS)[number] };
  readonly claim: { readonly metadata: Ref & { readonly uid: string } };
  readonly source?: SourceName;
}

export function temporaryName(prefix: Prefix, { metadata }: Resource): string {
  return `${prefix}-${metadata.uid}`;
}

/** Only who may write to an object can mark it, but a mark alone must not get a user's own object deleted. */
export function isTemporaryName(name: string): boolean {
  return TEMPORARY_NAME.test(name);
}

/** For an object in `namespace`. */
export function marksFor({ filler, claim, source }: Purpose, namespace?: string): Marks {
  return {
    labels: { [LABEL.ownedBy]: claim.metadata.uid, ...selectorFor(filler, claim.metadata), ...NO_BACKUP_LABELS },
    annotations: {
      [ANNOTATION.temporaryVersion]: FORMAT_VERSION,
      [ANNOTATION.target]: targetText(filler, claim.metadata),
      ...(source && { [ANNOTATION.source]: sourceText(source, namespace) }),
    },
  };
}

/** Finds what was made for any target of this name. */
export function selectorFor(filler: Purpose['filler'], target: Ref): Record<string, string> {
  return { [LABEL.target]: createHash('sha256').update(targetText(filler, target)).digest('hex').slice(0, 40) };
}

/** Whether an object was made for this very claim, and as far as both tell, from this source. */
export function isMadeFor(object: Marked, { claim, source }: Omit<Purpose, 'filler'>): boolean {
  return object.metadata.labels?.[LABEL.ownedBy] === claim.metadata.uid && !(source && isFromOther(object, source));
}

/** Whoever uses an object asks this, since a search for leftovers may follow a stale hint and miss it. */
export function isFromOther({ metadata }: Marked, source: SourceName): boolean {
  const made = metadata.annotations?.[ANNOTATION.source];
  return made !== undefined && made !== sourceText(source, metadata.namespace);
}

/** `Kind/name` beside the source, and `Kind/namespace/name` anywhere else. */
export function sourceText({ kind, namespace, name }: SourceName, seenFrom?: string): string {
  return namespace === seenFrom ? `${kind}/${name}` : `${kind}/${namespace}/${name}`;
}

/** The reverse of `sourceText` with no `seenFrom`. */
export function parseSource(text = ''): SourceName | undefined {
  const [kind, namespace, name] = text.split('/');
  return kind && namespace && name ? { kind, namespace, name } : undefined;
}

function targetText({ kind }: Purpose['filler'], { namespace = '', name }: Ref): string {
  return `${kind}/${namespace}/${name}`;
}
