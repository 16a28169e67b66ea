import { createHash, type Hash } from 'node:crypto';
import { retryable } from './errors.ts';

export function isDigest(value: unknown): value is string {
  return typeof value === 'string' && /^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$/.test(value);
}

export function digestOf(bytes: Uint8Array): string {
  return `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
}

export function hashFor(digest: string): Hash {
  return createHash(digest.slice(0, digest.indexOf(':')));
}

export function verifyDigest(hash: Hash, expected: string, what: string): void {
  const actual = expected.replace(/:.*/, `:${hash.digest('hex')}`);
  if (actual !== expected) throw retryable('DigestMismatch', `${what} ${expected} arrived with the digest ${actual}`);
}
