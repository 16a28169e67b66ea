import { isDigest } from './digest.ts';
import { permanent, quoted } from './errors.ts';

export interface ImageReference {
  /** `HOST[:PORT]`, in lower case. */
  readonly registry: string;
  readonly repository: string;
  readonly tag?: string;
  /** Decides what is pulled when there is a tag as well. */
  readonly digest?: string;
}

const LABEL = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/;
const COMPONENT = /^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const MAX_NAME_LENGTH = 255;
const DOCKER_HUB = 'docker.io';

/** Reads `[docker://][HOST[:PORT]/]PATH[:TAG][@DIGEST]`. With no tag or digest, a pull means `latest`. */
export function parseReference(text: string): ImageReference {
  const refuse = (cause: string): never => {
    // A password written as in a URL must not come back in the message.
    const shown = text.replace(/^(\w+:\/\/)?.*@(?!(sha\d*|md5)[:-]|$)/is, '$1...@');
    throw permanent('InvalidReference', `${quoted(shown)} is not an image reference: ${cause}`);
  };
  if (text.length > 1024) refuse('it is longer than 1024 characters');
  const bare = text.trim().replace(/^docker:\/\//, '');
  if (bare.includes('://')) refuse('the only scheme allowed is docker://');
  const [, name = '', tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(bare) ?? [];
  if (digest?.includes('/')) refuse('credentials belong in a Secret');
  if (digest !== undefined && !isDigest(digest)) refuse('a digest is sha256: and 64 lower-case hex digits');
  if (tag !== undefined && !TAG.test(tag))
    refuse('a tag is 1 to 128 letters, digits, _ . or -, not starting with . or -');

  const { registry, repository } = splitName(name);
  if (!isRegistryHost(registry)) refuse('the registry is not a valid HOST or HOST:PORT');
  if (repository.length > MAX_NAME_LENGTH) refuse(`the repository is longer than ${MAX_NAME_LENGTH} characters`);
  if (!repository.split('/').every((component) => COMPONENT.test(component))) {
    refuse('a repository is lower-case letters and digits, separated by / . _ or -');
  }
  return { registry, repository, ...(tag && { tag }), ...(digest && { digest }) };
}

export function formatReference({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;
}

/** `HOST/PATH@DIGEST`, as a status names it. */
export function pinnedReference({ registry, repository }: ImageReference, digest: string): string {
  return formatReference({ registry, repository, digest });
}

export function isRegistryHost(host: string): boolean {
  const name = host.replace(/:[1-9]\d{0,4}$/, '');
  const wellFormed = /^\[[0-9a-f:]+\]$/.test(name) || name.split('.').every((label) => LABEL.test(label));
  return wellFormed && URL.canParse(`https://${host}`);
}

/** Docker Hub goes by several names. */
export function canonicalHost(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

/** For comparing names that start with a host: port 443 is the same as none. */
export function withoutDefaultPort(name: string): string {
  return name.replace(/^([^/]*):443(?=\/|$)/, '$1');
}

export function apiHost(registry: string): string {
  return registry === DOCKER_HUB ? 'registry-1.docker.io' : registry;
}

function splitName(name: string): { registry: string; repository: string } {
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const registry = hasHost ? canonicalHost(first) : DOCKER_HUB;
  const path = hasHost ? rest.join('/') : name;
  return { registry, repository: registry === DOCKER_HUB && !path.includes('/') ? `library/${path}` : path };
}
