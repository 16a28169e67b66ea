import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { messageOf } from '../runtime/errors.ts';
import { decodeText } from '../runtime/text.ts';
import { HttpError } from './errors.ts';

const PEM_BLOCK = /-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g;
const SYSTEM_BUNDLES = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt'];

/** As in Go and curl, any certificate that is given is trusted: a root, an issuing CA or the server's own. */
export const ANY_ANCHOR = { allowPartialTrustChain: true };

/** The certificates in a PEM file, or in the files of a directory such as a mounted ConfigMap. */
export async function readCertificates(path: string): Promise<string[]> {
  let texts: string[];
  try {
    const isDirectory = (await stat(path)).isDirectory();
    const files = isDirectory ? (await readdir(path)).sort().map((name) => join(path, name)) : [path];
    texts = await Promise.all(
      files.map(async (file) => ((await stat(file)).isFile() ? decodeText(await readFile(file)) : '')),
    );
  } catch (error) {
    throw new HttpError('InvalidCertificate', `cannot read the CAs in ${path}: ${messageOf(error)}`);
  }
  return validCertificates(texts.join('\n'), path);
}

/** The certificates in PEM `texts` that Node does not trust already. A cluster's whole bundle comes down to a few. */
export function privateCertificates(texts: readonly string[]): string[] {
  const bodyOf = (certificate: string): string => certificate.replace(/\s/g, '');
  const known = new Set(texts.length > 0 ? rootCertificates.map(bodyOf) : []);
  return [...new Set(texts.flatMap(certificatesIn))].filter((certificate) => !known.has(bodyOf(certificate)));
}

function certificatesIn(text: string): string[] {
  // OpenSSL silently skips a block that is indented or follows a byte order mark.
  return [...text.matchAll(PEM_BLOCK)].map(([, body = '']) =>
    ['-----BEGIN CERTIFICATE-----', ...(body.match(/\S+/g) ?? []), '-----END CERTIFICATE-----\n'].join('\n'),
  );
}

export function validCertificates(text: string, origin: string): string[] {
  const certificates = certificatesIn(text);
  if (certificates.length === 0) throw new HttpError('InvalidCertificate', `${origin} holds no PEM certificate`);
  if (certificates.length < text.split('-----BEGIN CERTIFICATE-----').length - 1) {
    throw new HttpError('InvalidCertificate', `${origin} has a certificate that is cut off`);
  }
  for (const [index, certificate] of certificates.entries()) {
    try {
      new X509Certificate(certificate);
    } catch {
      throw new HttpError('InvalidCertificate', `certificate ${index + 1} in ${origin} is damaged`);
    }
  }
  return certificates;
}

let latest: { key: string; context: SecureContext } | undefined;

/** Trusts Node's roots, the system's and `extra`. Parsing them all is slow, so the latest result is kept. */
export function trustStore(extra: readonly string[]): SecureContext {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const bundles = [SSL_CERT_FILE ?? SYSTEM_BUNDLES.find((file) => existsSync(file)), NODE_EXTRA_CA_CERTS];
  const texts = bundles.map((file) => (file && existsSync(file) ? readFileSync(file, 'utf8') : ''));
  const key = [...texts, ...extra].join('\n');
  if (latest?.key !== key) {
    const own = extra.flatMap((text) => validCertificates(text, 'the CA bundle'));
    const ca = [...new Set([...[...rootCertificates, ...texts].flatMap(certificatesIn), ...own])];
    latest = { key, context: createSecureContext({ ca, ...ANY_ANCHOR }) };
  }
  return latest.context;
}
