import {
  createRegistryClient,
  type Image,
  type ImageFile,
  openFile,
  parseReference,
  pinnedReference,
  RegistryError,
} from '../../../adapters/registry/index.ts';
import type { ImportRequest, RegistrySource } from '../../../adapters/volumes/import-contract.ts';
import { JobFailure } from '../failure.ts';
import type { Job } from '../job.ts';
import { counted, progressOf } from '../progress.ts';
import { type Download, labelsFrom } from './download.ts';
import { networkOptions, readKeychain } from './inputs.ts';

export async function openContainerDisk(job: Job, source: RegistrySource, request: ImportRequest): Promise<Download> {
  const reference = parseReference(source.url);
  const keychain = await readKeychain(job, source, reference.registry);
  const client = createRegistryClient({
    ...(await networkOptions(job, source, request, new URL(`https://${reference.registry}`))),
    insecure: request.insecureRegistries,
    rules: request.registryRules,
  });
  const image = await client.open(reference, { keychain, architecture: source.architecture, signal: job.signal });
  job.log.info('pulling', { image: pinnedReference(reference, image.digest) });
  if (image.labels['containers.bootc'] === '1' || ['1', 'true'].includes(image.labels['ostree.bootable'] ?? '')) {
    throw new JobFailure('InvalidImage', 'the image is a bootable container, not a containerDisk with a file in /disk');
  }
  const { content, size } = await findDisk(job, image);
  return {
    chunks: counted(content, progressOf(job.log, 'download', size)),
    length: size,
    labels: labelsFrom(image.env),
  };
}

/** As in CDI, a layer that was built broken is passed over. One that fails its digest never is. */
async function findDisk(job: Job, image: Image): Promise<ImageFile> {
  try {
    return await openFile(image, '/disk');
  } catch (error) {
    if (!(error instanceof RegistryError) || error.code !== 'InvalidLayer') throw error;
    const layers = image.layers.filter(({ digest }) => !error.message.includes(digest));
    if (layers.length === 0 || layers.length === image.layers.length) throw error;
    job.log.warn('passing over a layer', { error: error.message });
    return findDisk(job, { ...image, layers });
  }
}
