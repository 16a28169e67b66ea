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
  return shell(script, dirname(cluster.programs.kubectl), { env: { KUBECONFIG: cluster.kubeconfig, IMAGE, ...env } });
}

/** Runs `script` with `reflex` and the programs in `folder` on its PATH. It stops at the first command that fails. */
export async function shell(script, folder, { env, cwd }) {
  const bin = scratchFolder();
  writeFileSync(join(bin, 'reflex'), '#!/bin/sh\nexec "$NODE" "$PROGRAM" "$@"\n', { mode: 0o755 });
  const all = {
    PATH: [bin, folder, process.env.PATH].join(delimiter),
    NODE: process.execPath,
    PROGRAM: REFLEX,
    HOME: bin,
    ...env,
  };
  const failOnErrorStatus = 'curl() { command curl --silent --show-error --fail-with-body "$@"; }';
  return (
    await promisify(execFile)('bash', ['-eo', 'pipefail', '-c', `${failOnErrorStatus}\n${script}`], { env: all, cwd })
  ).stdout;
}

export async function tokenOf(cluster, namespace, name, audiences) {
  const address = { apiVersion: 'v1', resource: 'serviceaccounts', namespace, name, subresource: 'token' };
  return (await cluster.api.create(address, { spec: { audiences } })).status.token;
}
