import { type Cluster, timestamp } from '../../adapters/reconciler/index.ts';
import { type ImageReference, parseReference, pinnedReference, RegistryError } from '../../adapters/registry/index.ts';
import { codeOf, messageOf } from '../../adapters/runtime/errors.ts';
import { BadCatalog } from './limits.ts';
import { confirm, type Pinned, resolve, unpack } from './pull.ts';
import type { CatalogRecord, Failure, Served } from './record.ts';
import { servedInStatus } from './status.ts';
import { digestIn, withoutStagingPaths } from './store.ts';
import type { Catalog } from './views.ts';

const MAX_MESSAGE_LENGTH = 2048;
const TLS_ADVICE = '; if the registry is to be trusted, see --registry-ca and --insecure-registry';
/** A shorter wait is left to the backoff. */
const MIN_PAUSE_SECONDS = 10;
const MAX_PAUSE_SECONDS = 3600;

type Polled = Omit<CatalogRecord, 'server'>;

/** Looks at the registry, unpacks what is new, and gives the record as it should now be. A failure is part of that. */
export async function poll(catalog: Catalog, last: CatalogRecord | undefined, cluster: Cluster): Promise<Polled> {
  const { name, generation = 0 } = catalog.metadata;
  // With no record, as on taking over from catalogd, what clients were last told is the last good content.
  const served = last ? last.served : servedInStatus(catalog);
  const failedWith = (failure: Failure): Polled => ({ generation, polledAt: last?.polledAt, served, failure });
  let reference: ImageReference | undefined;
  let pinned: Pinned | undefined;
  try {
    reference = referenceOf(catalog);
    pinned = await resolve(reference, cluster);
    if (last?.generation === generation && last.failure?.badDigest === pinned.digest) return failedWith(last.failure);
    const isSameDigest = digestIn(served?.image) === pinned.digest;
    // Refills go to the repository that status names, and nobody has yet asked this one for anything.
    const hasMoved = isSameDigest && served?.image !== pinnedReference(pinned, pinned.digest);
    if (hasMoved && reference.digest) await confirm(pinned, cluster);
    const isKnownGood = isSameDigest && last?.polledAt !== undefined;
    if (!isKnownGood && !cluster.dryRun) await unpack(name, pinned, cluster);
  } catch (error) {
    return failedWith(failureOf(error, reference, pinned));
  }
  const image = pinnedReference(pinned, pinned.digest);
  const unpackedAt = unpackTime(pinned, served);
  return { generation, polledAt: cluster.now.toISOString(), served: { image, unpackedAt, generation } };
}

function referenceOf({ spec }: Catalog): ImageReference {
  const { type = '', image } = spec?.source ?? {};
  if (type !== 'Image') throw new Error(`spec.source.type is ${JSON.stringify(type)}, and only Image is known`);
  if (!image?.ref) throw new Error('spec.source.image.ref is missing');
  const reference = parseReference(image.ref);
  if (!reference.tag && !reference.digest) throw new Error('spec.source.image.ref needs a tag or a digest');
  return reference;
}

/** It is served as Last-Modified, which counts whole seconds, so two digests must never share one. */
function unpackTime({ digest }: Pinned, previous: Served | undefined): string {
  if (previous && digestIn(previous.image) === digest) return previous.unpackedAt;
  return timestamp(new Date(Math.max(Date.now(), previous ? Date.parse(previous.unpackedAt) + 1000 : 0)));
}

/** `reference` and `pinned` show how far the poll got. */
function failureOf(error: unknown, reference?: ImageReference, pinned?: Pinned): Failure {
  const isPull = error instanceof RegistryError || !(error instanceof BadCatalog || (pinned && codeOf(error)));
  const advice = /CERT|ERR_SSL|UNABLE_TO_VERIFY/.test(codeOf(error) ?? '') ? TLS_ADVICE : '';
  const cause = withoutStagingPaths(messageOf(error)) + advice;
  const message = `${isPull ? 'source catalog content' : 'error storing fbc'}: ${cause}`.slice(0, MAX_MESSAGE_LENGTH);
  if (!reference) return { reason: 'InvalidSource', message, blocked: true };

  if (pinned && (error instanceof BadCatalog || (error instanceof RegistryError && !error.retryable))) {
    return { reason: 'InvalidCatalog', message, badDigest: pinned.digest, blocked: reference.digest !== undefined };
  }
  const pause = Math.min((error instanceof RegistryError && error.retryAfterSeconds) || 0, MAX_PAUSE_SECONDS);
  const notBefore = pause > MIN_PAUSE_SECONDS ? timestamp(new Date(Date.now() + pause * 1000)) : undefined;
  return { reason: isPull ? 'PullFailed' : 'StoreFailed', message, notBefore };
}
