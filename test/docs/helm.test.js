import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { CHART, runUninstallHook } from '../deploy/chart-support.js';
import { scratchFolder } from '../support/cleanup.js';
import { sharedCluster } from '../support/cluster.js';
import { definitionOf } from '../support/definitions.js';
import { commandsOf } from '../support/docs.js';
import { fetched } from '../support/fetched.js';
import { shell } from '../support/shell.js';

const namespace = 'kube-reflex';
const SOURCE = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace, name: 'event-source' } };
/** What the page takes for granted. Nothing acts on them here. */
const KINDS = [
  { group: 'serving.knative.dev', kind: 'Service' },
  { group: 'monitoring.coreos.com', kind: 'ServiceMonitor' },
  { group: 'monitoring.coreos.com', kind: 'PrometheusRule' },
];

describe("docs/install.md's commands for Helm", function () {
  this.timeout(240_000);

  it('install, upgrade, give the dashboard, and uninstall', async function () {
    const [helm, cluster, cwd] = [await fetched(this, 'helm'), await sharedCluster(), scratchFolder()];
    await Promise.all(KINDS.map((kind) => cluster.define(definitionOf(kind))));
    symlinkSync(dirname(CHART), join(cwd, 'deploy'));
    const programs = [helm, cluster.programs.kubectl].map(dirname).join(delimiter);
    const follow = (label) =>
      shell(commandsOf('install.md', label), programs, { cwd, env: { KUBECONFIG: cluster.kubeconfig } });
    const image = async () => (await cluster.get(SOURCE))?.spec.template.spec.containers[0].image;

    await follow('helm-install');
    assert.equal(await image(), 'registry.example.com/kube-reflex:0.1.0');
    await follow('helm-upgrade');
    assert.equal(await image(), 'registry.example.com/kube-reflex:0.2.0');
    await follow('dashboard');
    assert.ok(JSON.parse(readFileSync(join(cwd, 'dashboard.json'), 'utf8')).panels.length > 0);
    await Promise.all([follow('helm-uninstall'), runUninstallHook(cluster)]);
    assert.equal(await image(), undefined);
  });
});
