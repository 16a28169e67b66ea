import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { INSTALLED_ANNOTATION } from '../../deploy/manifests/installed.ts';
import { scratchFolder } from '../support/cleanup.js';
import { reflex } from '../support/cli.js';
import { fetched } from '../support/fetched.js';
import { found } from '../support/wait.js';
import { IMAGE, manifests, tokenOf } from './support.js';

export const CHART = fileURLToPath(new URL('../../deploy/chart', import.meta.url));
const [repository, tag] = IMAGE.split(':');

let program;

/** For a `before` hook. */
export async function findHelm() {
  program = await fetched(this, 'helm');
}

export async function helm(args, kubeconfig) {
  const env = { PATH: process.env.PATH, HOME: scratchFolder(), KUBECONFIG: kubeconfig };
  return (await promisify(execFile)(program, args, { env })).stdout;
}

/** There is no kubelet, so the hook's command runs here, under the account of its pod. */
export async function runUninstallHook(cluster) {
  const isHook = ({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'release';
  const pod = await found(async () => (await cluster.list({ apiVersion: 'v1', kind: 'Pod' })).find(isHook));
  const { serviceAccountName, containers } = pod.spec;
  const token = await tokenOf(cluster, pod.metadata.namespace, serviceAccountName);
  const { code, stderr } = await reflex([
    ...containers[0].args,
    '--kubeconfig',
    cluster.kubeconfigWith({ user: { token } }),
  ]);
  await cluster.patch(pod, { status: { phase: code === 0 ? 'Succeeded' : 'Failed' } }, 'status');
  assert.equal(code, 0, stderr);
}

/** What follows `install`, `upgrade` or `template`. */
export function releaseArgs(namespace, values) {
  const file = fileOf(JSON.stringify({ image: { repository, tag }, ...values }));
  return ['reflex', CHART, '--namespace', namespace, '--values', file];
}

/** Holds what Helm makes of `values` equal to what the command prints for the flags of the same names. */
export async function assertSameAsCommand(values, namespace = 'kube-reflex') {
  const [rendered, printed] = await Promise.all([
    helm(['template', ...releaseArgs(namespace, values), '--no-hooks']),
    manifests('--system-namespace', namespace, ...Object.entries(values).flatMap(flagsOf)),
  ]);
  assert.deepEqual(comparable(loadAll(rendered).filter(Boolean)), comparable(printed.documents));
}

function flagsOf([name, value]) {
  const flag = name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`).replace(/registries$/, 'registry');
  if (typeof value === 'boolean') return value ? [`--${flag}`] : [`--no-${flag}`];
  if (name === 'registryCa' || name === 'registriesConf') return [`--${flag}`, fileOf(value)];
  const isMapping = typeof value === 'object' && !Array.isArray(value);
  return [`--${flag}`, String(isMapping ? Object.entries(value).map((pair) => pair.join('=')) : value)];
}

function fileOf(text) {
  const file = join(scratchFolder(), 'file');
  writeFileSync(file, text);
  return file;
}

/** Helm sorts the documents, and the keys of JSON. */
function comparable(documents) {
  const opened = JSON.parse(JSON.stringify(documents), (key, value) =>
    key === INSTALLED_ANNOTATION ? JSON.parse(value) : value,
  );
  const keyOf = ({ apiVersion, kind, metadata }) => [apiVersion, kind, metadata.namespace, metadata.name].join();
  return opened.sort((one, other) => keyOf(one).localeCompare(keyOf(other)));
}
