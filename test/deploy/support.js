import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { scratchFolder } from '../support/cleanup.js';
import { REFLEX, reflex } from '../support/cli.js';

export const IMAGE = 'registry.example.com/kube-reflex:test';

export async function manifests(...flags) {
  const { code, stdout, stderr } = await reflex(['manifests', '--image', IMAGE, ...flags]);
  assert.equal(code, 0, stderr);
  return { text: stdout, documents: loadAll(stdout).filter(Boolean), warnings: stderr };
}

/** Runs the block of docs/install.md that has this label, in a shell, as an administrator would. */
export async function followDocs(cluster, label, env) {
  const page = readFileSync(new URL('../../docs/install.md', import.meta.url), 'utf8');
  const [, script] = new RegExp(`\`\`\`sh ${label}\n([^]*?)\`\`\``).exec(page);
  const bin = scratchFolder();
  writeFileSync(join(bin, 'reflex'), '#!/bin/sh\nexec "$NODE" "$PROGRAM" "$@"\n', { mode: 0o755 });
  const PATH = [bin, dirname(cluster.programs.kubectl), process.env.PATH].join(delimiter);
  const all = {
    PATH,
    NODE: process.execPath,
    PROGRAM: REFLEX,
    HOME: bin,
    KUBECONFIG: cluster.kubeconfig,
    IMAGE,
    ...env,
  };
  return (await promisify(execFile)('bash', ['-eo', 'pipefail', '-c', script], { env: all })).stdout;
}

export async function tokenOf(cluster, namespace, name, audiences) {
  const address = { apiVersion: 'v1', resource: 'serviceaccounts', namespace, name, subresource: 'token' };
  return (await cluster.api.create(address, { spec: { audiences } })).status.token;
}
