import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { reflex } from '../support/cli.js';
import { commandsOf } from '../support/docs.js';
import { sharedPath } from '../support/shared.js';
import { shell } from '../support/shell.js';

export const IMAGE = 'registry.example.com/kube-reflex:test';

export async function manifests(...flags) {
  const { code, stdout, stderr } = await reflex(['manifests', '--image', IMAGE, ...flags]);
  assert.equal(code, 0, stderr);
  return { text: stdout, documents: loadAll(stdout).filter(Boolean), warnings: stderr };
}

/** Knative's CRDs, with no controller behind them. */
export function defineKnative(cluster, test) {
  const folder = sharedPath(test, 'crds/knative');
  const define = (file) => {
    const definition = load(readFileSync(join(folder, file), 'utf8'));
    // There is no webhook here to convert between versions.
    return cluster.define({ ...definition, spec: { ...definition.spec, conversion: undefined } });
  };
  return Promise.all(readdirSync(folder).map(define));
}

/** Runs the block of docs/install.md that has this label, in a shell, as an administrator would. */
export async function followDocs(cluster, label, env) {
  return shell(commandsOf('install.md', label), dirname(cluster.programs.kubectl), {
    env: { KUBECONFIG: cluster.kubeconfig, IMAGE, ...env },
  });
}

export async function tokenOf(cluster, namespace, name, audiences) {
  const address = { apiVersion: 'v1', resource: 'serviceaccounts', namespace, name, subresource: 'token' };
  return (await cluster.api.create(address, { spec: { audiences } })).status.token;
}
