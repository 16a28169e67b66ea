import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import pMap from 'p-map';
import { selectCluster } from '../../../adapters/kubernetes/kubeconfig.ts';
import { textOf, Transport } from '../../../adapters/kubernetes/transport.ts';
import { startControlPlane } from '../../../sandbox/control-plane.ts';
import { findPrograms } from '../../../sandbox/programs.ts';
import { TestCluster } from '../../../sandbox/testing/cluster.ts';
import { ownDefinition } from '../../functions/on-catalog-poll/fixtures.js';
import { CDI, defineCdi } from '../../support/cdi.js';
import { afterTest, scratchFolder } from '../../support/cleanup.js';
import { REFLEX } from '../../support/cli.js';
import { eventually } from '../../support/wait.js';

export const DRIVER = 'bench.example.com';
export const LONG_MS = 30 * 60_000;
export const programAt = (name) => fileURLToPath(new URL(`programs/${name}`, import.meta.url));
export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const times = (count, make) => pMap(Array(count).keys(), make, { concurrency: 16 });
export const counted = (count) => count.toLocaleString('en');

/** BENCH_N caps every size, for a trial. */
export const sized = (full) => Math.min(full, Number(process.env.BENCH_N) || Infinity);

/** A new cluster with the project's CRDs. By default it has no controller manager, whose work would be measured too. */
export async function startStage(options) {
  const [programs, dataDir] = [await findPrograms(console.error), scratchFolder()];
  const plane = await startControlPlane({ programs, dataDir, withoutControllers: true, ...options });
  const cluster = new TestCluster(plane, programs, dataDir);
  afterTest(() => (cluster.api.close(), plane.stop()));
  await Promise.all([defineCdi(cluster), cluster.define(ownDefinition())]);
  const stage = new Stage(cluster);
  await cluster.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'bench' },
    provisioner: DRIVER,
  });
  return stage;
}

class Stage {
  constructor(cluster) {
    this.cluster = cluster;
    /** What launched programs reach the cluster with. */
    this.kubeconfig = cluster.kubeconfig;
  }

  async addNamespace() {
    const namespace = await this.cluster.namespace('bench');
    await this.cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name: 'default' } });
    return namespace;
  }

  addClaim(metadata, spec) {
    return this.cluster.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata,
      spec: { ...CLAIM, ...spec },
    });
  }

  addDataVolume(metadata, source = { blank: {} }) {
    return this.cluster.create({
      apiVersion: CDI,
      kind: 'DataVolume',
      metadata,
      spec: { source, storage: CLAIM },
    });
  }

  /** A target of the functions in programs/. */
  async addCard(namespace, n, text) {
    const metadata = { namespace, name: `card-${n}`, labels: { card: 'yes' } };
    await this.cluster.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text } });
  }

  /** The sum of the API server's metrics whose name and labels match `pattern`. */
  async sumOf(pattern) {
    const transport = new Transport(selectCluster({ kubeconfig: this.cluster.kubeconfig }), 'bench');
    const request = { method: 'GET', path: '/metrics', accept: 'text/plain', silenceMs: 60_000 };
    const lines = (await textOf(await transport.open(request))).split('\n');
    transport.close();
    return lines.filter((line) => pattern.test(line)).reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  /** Starts a program, by default Node, and resolves at the line of JSON that shows it ready, with that line's `url`. */
  async launch(args, { program = process.execPath, env, ready = /"listening"/ } = {}) {
    const child = spawn(program, args, { env: { KUBECONFIG: this.kubeconfig, ...env }, stdio: 'pipe' });
    const closed = once(child, 'close');
    const stop = (signal = 'SIGKILL') => (child.kill(signal), closed);
    afterTest(() => stop());
    // An uncaught error skips the cleanups.
    const abandon = () => child.kill('SIGKILL');
    process.once('exit', abandon);
    void closed.then(() => process.off('exit', abandon));
    const url = await new Promise((resolve, reject) => {
      let last;
      createInterface(child.stderr).on('line', (line) => {
        if (ready.test((last = line))) resolve(JSON.parse(line).url);
      });
      void closed.then(() => reject(new Error(`${args.join(' ')} ended: ${last}`)));
    });
    const status = (name) =>
      new RegExp(`${name}:\\s*(\\d+)`).exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1];
    return { child, url, stop, memoryMib: () => status('VmRSS') / 1024, peakMib: () => status('VmHWM') / 1024 };
  }

  serve(name, flags = []) {
    return this.launch([REFLEX, 'serve', name, '--port', '0', ...settings(), ...flags]);
  }

  /** An event source and its functions in one process. */
  run(flags) {
    return this.launch([REFLEX, 'run', '--port', '0', ...settings(), ...flags]);
  }

  async source(sink, flags = [], nodeFlags = []) {
    return attend(await this.launch([...nodeFlags, REFLEX, 'source', '--port', '0', '--sink', sink, ...flags]));
  }

  /** One function and its event source, in two processes as they are deployed. */
  async loop(name, flags = []) {
    const fn = await this.serve(name, flags);
    const restart = () => this.source(fn.url, flags.length > 0 ? flags : ['--functions', name]);
    return { ...(await restart()), restart };
  }
}

/** Resolves once a source has listed everything. `heard` gets each wake-up that ends, and `changes` announces it. */
export async function attend(source) {
  const [heard, changes] = [[], new EventEmitter()];
  const [feed] = await once(get(`${source.url}/inspect/deliveries`), 'response');
  assert.equal(feed.statusCode, 200);
  createInterface(feed)
    .on('line', (line) => changes.emit('heard', heard[heard.push(JSON.parse(line)) - 1]))
    .on('error', () => undefined);
  await eventually(async () => (await fetch(`${source.url}/readyz`)).ok, LONG_MS);
  const isIdle = async () =>
    !/^reflex_(queued|in_flight)\S* [1-9]/m.test(await (await fetch(`${source.url}/metrics`)).text());
  const until = async (check) => {
    while (!check()) await once(changes, 'heard', { signal: AbortSignal.timeout(120_000) });
  };
  return { ...source, heard, changes, until, isIdle, idle: () => eventually(isIdle, LONG_MS) };
}

const settings = () => ['--data-dir', scratchFolder(), '--image', 'example.com/kube-reflex'];

const CLAIM = {
  storageClassName: 'bench',
  accessModes: ['ReadWriteOnce'],
  volumeMode: 'Filesystem',
  resources: { requests: { storage: '1Gi' } },
};
