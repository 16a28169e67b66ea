// From creating a ClusterCatalog to Serving, in a new `reflex run`, beside one thread that only parses the same files.
// Cases: yaml, json, one-file, tenfold.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, hash } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { dump, loadAll } from 'js-yaml';
import { startLocalRegistry } from '../../deploy/sandbox/registry.ts';
import { catalogOf, CONFIGS_LABEL, conditionOf, ownDefinition } from '../catalog/world.js';
import { afterTest, runCleanups, scratchFolder } from '../support/cleanup.js';
import { startReflex } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';

const SAMPLE = fileURLToPath(new URL('../../../shared/samples/catalogs/community-v4.20-yaml', import.meta.url));
const PARSE_ONLY = fileURLToPath(new URL('support/parse-only.js', import.meta.url));
const MEMORY_LIMIT_MIB = 250;
const YAML_PARSERS = ['js-yaml, imported', 'js-yaml, required'];

/** Copies of about 5 MB each. */
const CASES = {
  yaml: { format: 'yaml', copies: 20, runs: 3, baselines: YAML_PARSERS },
  json: { format: 'json', copies: 20, runs: 3, baselines: ['JSON.parse and sort'] },
  'one-file': { format: 'yaml', copies: 20, runs: 1, baselines: [], joined: true },
  tenfold: { format: 'yaml', copies: 200, runs: 1, baselines: [] },
};

/** The YAML of each package. */
function packages() {
  if (existsSync(SAMPLE))
    return readdirSync(SAMPLE).map((name) => readFileSync(join(SAMPLE, name, 'catalog.yaml'), 'utf8'));
  console.log('../shared is not here, so the catalog is made up. Its figures do not compare with those in the docs.');
  const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
  const bundle = (p, b) => ({
    schema: 'olm.bundle',
    package: `package-${p}`,
    name: `package-${p}.v${b}`,
    properties: times(100, (n) => ({
      type: 'example',
      value: { id: hash('sha256', `${p}.${b}.${n}`), text: 'word '.repeat(n) },
    })),
  });
  return times(10, (p) => times(13, (b) => `---\n${dump(bundle(p, b))}`).join(''));
}

function writeCatalog(sources, { format, copies, joined }) {
  const root = scratchFolder();
  const configs = join(root, 'configs');
  mkdirSync(configs);
  const asJson = (yaml) =>
    loadAll(yaml)
      .map((each) => `${JSON.stringify(each, null, 4)}\n`)
      .join('');
  const texts = format === 'json' ? sources.map(asJson) : sources;
  const files = joined ? [texts.join('\n---\n').concat('\n---\n').repeat(copies)] : texts;
  const pathOf = (copy, at) => join(configs, `${1000 + copy}-${1000 + at}.${format}`);
  for (const [at, text] of files.entries()) {
    writeFileSync(pathOf(0, at), text);
    for (let copy = 1; copy < copies && !joined; copy++) linkSync(pathOf(0, at), pathOf(copy, at));
  }
  const layer = execFileSync('tar', ['--hard-dereference', '-czf', '-', '-C', root, 'configs'], { maxBuffer: 2 ** 30 });
  return { configs, layer, megabytes: Math.round((Buffer.byteLength(texts.join('')) * copies) / 1e6) };
}

async function timeToServing(cluster, registry, ref) {
  const flags = [
    '--kubeconfig',
    cluster.kubeconfig,
    '--data-dir',
    scratchFolder(),
    '--insecure-registry',
    registry.host,
  ];
  const reflex = await startReflex(['run', '--functions', 'on-catalog-poll', ...flags]);
  let slowestProbeMs = 0;
  const start = performance.now();
  let catalog = await cluster.create(catalogOf({ ref }));
  while (!catalog.status) {
    await sleep(25);
    const asked = performance.now();
    await (await fetch(`${reflex.url}/healthz`)).text();
    slowestProbeMs = Math.max(slowestProbeMs, performance.now() - asked);
    catalog = await cluster.get(catalog);
  }
  const seconds = (performance.now() - start) / 1000;
  assert.equal(conditionOf(catalog, 'Serving')?.status, 'True', conditionOf(catalog, 'Progressing').message);

  const served = createHash('sha256');
  for await (const chunk of (await fetch(`${catalog.status.urls.base}/api/v1/all`)).body) served.update(chunk);
  const peakMib = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${reflex.child.pid}/status`, 'utf8'))[1] / 1024;
  await cluster.deleteAndWait(catalog);
  await reflex.stop();
  return { seconds, peakMib, slowestProbeMs, sha256: served.digest('hex') };
}

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
const rounded = (value) => Number(value.toFixed(2));

try {
  const only = process.argv.slice(2);
  for (const name of only) assert.ok(name in CASES, `the cases are ${Object.keys(CASES).join(', ')}`);
  const [cluster, registry] = await Promise.all([startCluster(), startLocalRegistry()]);
  afterTest(() => Promise.all([cluster.stop(), registry.stop()]));
  await cluster.define(ownDefinition());
  const sources = packages();
  const rows = {};
  const ratios = {};
  const hashes = new Set();

  for (const [name, spec] of Object.entries(CASES).filter(([name]) => only.length === 0 || only.includes(name))) {
    const { configs, layer, megabytes } = writeCatalog(sources, spec);
    const { reference } = await registry.publish(name, { layers: [layer], labels: { [CONFIGS_LABEL]: '/configs' } });
    const runs = [];
    // In turns, so that both sides meet the same noise.
    while (runs.length < spec.runs) {
      const baselines = spec.baselines.map((parser) =>
        Number(execFileSync(process.execPath, [PARSE_ONLY, parser, configs])),
      );
      runs.push({ baselines, ...(await timeToServing(cluster, registry, reference)) });
    }
    const seconds = median(runs.map((run) => run.seconds));
    const worst = (figure) => Math.round(Math.max(...runs.map((run) => run[figure])));
    rows[name] = {
      megabytes,
      seconds: rounded(seconds),
      peakMib: worst('peakMib'),
      slowestProbeMs: worst('slowestProbeMs'),
    };
    for (const [at, parser] of spec.baselines.entries()) {
      const baseline = median(runs.map((run) => run.baselines[at]));
      ratios[`${name} / ${parser}`] = { baselineSeconds: rounded(baseline), ratio: rounded(seconds / baseline) };
    }
    if (spec.copies === CASES.yaml.copies) runs.forEach(({ sha256 }) => hashes.add(sha256));
  }
  if (rows.yaml && rows.tenfold) {
    ratios['tenfold / yaml'] = {
      baselineSeconds: rows.yaml.seconds,
      ratio: rounded(rows.tenfold.seconds / rows.yaml.seconds),
    };
  }
  console.table(rows);
  console.table(ratios);
  assert.ok(hashes.size <= 1, 'one catalog was served in different ways');
  for (const [name, { peakMib }] of Object.entries(rows)) {
    assert.ok(name === 'tenfold' || peakMib < MEMORY_LIMIT_MIB, `${name} took over ${MEMORY_LIMIT_MIB} MiB`);
  }
} finally {
  await runCleanups();
}
