import { buffer } from 'node:stream/consumers';
import { readBlob } from './blob.ts';
import { permanent, quoted } from './errors.ts';
import { fetchManifest } from './fetch-manifest.ts';
import { choosePlatform, ownArchitecture, parseImageConfig, type Descriptor, type ImageConfig } from './manifest.ts';
import type { Remote } from './remote.ts';

export interface Layer extends Descriptor {
  /** The bytes as stored. They are verified only once the stream has ended. */
  read(signal?: AbortSignal): AsyncGenerator<Buffer, void>;
}

export interface Image extends ImageConfig {
  /** Of the top-level manifest: for a multi-platform image, of its index. */
  readonly digest: string;
  /** From the base up. */
  readonly layers: readonly Layer[];
}

const MAX_INDEX_DEPTH = 4;
const MAX_CONFIG_BYTES = 8 * 1024 * 1024;

export async function openImage(
  remote: Remote,
  digest: string,
  { architecture, signal }: { architecture?: string; signal?: AbortSignal },
): Promise<Image> {
  const fetch = (wanted: string): ReturnType<typeof fetchManifest> =>
    remote.ask((endpoint) => fetchManifest(endpoint, wanted, signal), signal);
  let manifest = await fetch(digest);
  let depth = 0;
  while (manifest.kind === 'index') {
    if (++depth > MAX_INDEX_DEPTH) throw permanent('LimitExceeded', `indexes nest more than ${MAX_INDEX_DEPTH} deep`);
    manifest = await fetch(choosePlatform(manifest.entries, architecture ?? ownArchitecture).digest);
  }

  if (manifest.config.size > MAX_CONFIG_BYTES)
    throw permanent('LimitExceeded', 'the image configuration is over 8 MiB');
  const config = parseImageConfig(await buffer(readBlob(remote, manifest.config, signal)), manifest.config.digest);
  if (depth === 0 && architecture && config.architecture && config.architecture !== architecture.split('/')[0]) {
    const built = quoted(config.architecture);
    throw permanent('PlatformNotFound', `the image is not built for ${quoted(architecture)}, only for ${built}`);
  }
  const layers = manifest.layers.map((layer) => ({
    ...layer,
    read: (own?: AbortSignal) =>
      readBlob(remote, layer, own && signal ? AbortSignal.any([own, signal]) : (own ?? signal)),
  }));
  return { ...config, digest, layers };
}
