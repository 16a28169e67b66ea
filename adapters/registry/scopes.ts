import { quoted, retryable } from './errors.ts';
import { canonicalHost, isRegistryHost, withoutDefaultPort } from './reference.ts';

/** `HOST[:PORT][/PATH]` as an administrator wrote it, spelled as references are. */
export function checkedLocation(value: unknown, where: string): string {
  if (typeof value !== 'string') throw retryable('InvalidConfig', `${where}: a registry's location is missing`);
  const [first = '', ...path] = value.trim().replace(/\/$/, '').split('/');
  const host = canonicalHost(first);
  if (isRegistryHost(host) && path.every((step) => /^\w[\w.:@-]*$/.test(step))) return [host, ...path].join('/');
  throw retryable('InvalidConfig', `${where}: ${quoted(value)} is not HOST[:PORT][/PATH], without a scheme`);
}

/** A location, or `*.DOMAIN`. */
export function checkedPrefix(value: unknown, where: string): string {
  const domain = typeof value === 'string' ? /^\*\.([^:/]+)$/.exec(value.trim())?.[1] : undefined;
  return domain === undefined
    ? withoutDefaultPort(checkedLocation(value, where))
    : `*.${checkedLocation(domain, where)}`;
}
