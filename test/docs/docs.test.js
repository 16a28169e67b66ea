// A block marked `sh manual` builds, runs tests or needs a kubelet. Other marks name a block for the test that runs it.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findPrograms } from '../../sandbox/programs.ts';
import { startLocalRegistry } from '../../sandbox/registry.ts';
import { need } from '../functions/jobs/harness.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { spawnReflex } from '../support/cli.js';
import { definitionOf } from '../support/definitions.js';
import { commandsOf } from '../support/docs.js';
import { shell } from '../support/shell.js';
import { eventually } from '../support/wait.js';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));
const textOf = (page) => readFileSync(join(ROOT, page), 'utf8');

/** What the examples take for granted. */
const GIVEN = `
kubectl create namespace golden
kubectl apply -f crds/routes.json
kubectl create -f - <<END
{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"},
 "provisioner": "$(kubectl get storageclass sandbox -o jsonpath='{.provisioner}')"}
END`;

/** A page's manifests are applied, and its commands run, in the order that it gives them. */
function scriptOf(page) {
  const blocks = [...textOf(page).matchAll(/^```(sh|yaml)\n([^]*?)^```/gm)];
  return blocks
    .map(([, language, text]) =>
      language === 'sh' ? text : `cat > catalog.yaml <<'END'\n${text}END\nkubectl apply -f catalog.yaml\n`,
    )
    .join('');
}

/** Resolves with a function that runs a script in the folder where the sandbox was started. */
async function startSandbox(cwd = scratchFolder(), flags = []) {
  symlinkSync(join(ROOT, 'dist'), join(cwd, 'dist'));
  const sandbox = spawnReflex(['sandbox', '--no-demo', '--port', '0', ...flags], { cwd });
  await eventually(() => sandbox.stdout.includes('Ctrl-C'), 200_000);
  const [, url] = /REFLEX_SOURCE_URL=(\S+)/.exec(sandbox.stdout);
  const programs = dirname((await findPrograms(console.log)).kubectl);
  const env = { KUBECONFIG: join(cwd, '.sandbox/kubeconfig'), REFLEX_SOURCE_URL: url };
  return (script) => shell(script.replaceAll('localhost:8080', url), programs, { cwd, env });
}

describe('the manual', function () {
  this.timeout(240_000);

  it('has no broken link', () => {
    const anchorsOf = (page) =>
      [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = [...PAGES, 'CHANGELOG.md', 'CONTRIBUTING.md', 'examples/README.md'].flatMap((page) =>
      [...textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
          ? []
          : `${page}: ${link}`;
      }),
    );
    assert.deepEqual(broken, []);
  });

  it('uploads with virtctl', async function () {
    need(this, 'virtctl', 'qemu-img');
    const run = await startSandbox();
    await run(`head -c 1M /dev/urandom > raw && qemu-img convert -f raw -O qcow2 raw fedora.qcow2
      export SSL_CERT_FILE=$PWD/.sandbox/frontend-ca.crt
      ${commandsOf('uploads.md', 'virtctl')}
      cmp -n 1048576 raw .sandbox/volumes/$(kubectl get pvc fedora -o jsonpath='{.spec.volumeName}')/disk.img`);
  });

  it('has commands and manifests that work on a sandbox, with local images in place of public ones', async () => {
    const registry = await startLocalRegistry();
    afterTest(() => registry.stop());
    const labels = { 'operators.operatorframework.io.index.configs.v1': '/configs' };
    const catalog = await registry.publish('catalog:1', {
      labels,
      files: { 'configs/a.yaml': 'schema: olm.package\nname: a\n' },
    });
    const disk = await registry.publish('disk:1', { files: { 'disk/disk.raw': Buffer.alloc(2 ** 20, 1) } });

    const cwd = scratchFolder();
    const routes = definitionOf({
      group: 'gateway.networking.k8s.io',
      kind: 'HTTPRoute',
      annotations: { 'api-approved.kubernetes.io': 'unapproved' },
    });
    mkdirSync(join(cwd, 'crds'));
    writeFileSync(join(cwd, 'crds/routes.json'), JSON.stringify(routes));
    const runAsWritten = await startSandbox(cwd, ['--insecure-registry', registry.host]);
    const run = (script) =>
      runAsWritten(
        script
          .replace(/ref: \S+:\S+/g, `ref: ${catalog.reference}`)
          .replace(/docker:\/\/\S+/g, `docker://${disk.reference}`),
      );

    await run(GIVEN);
    const [first, others] = ['docs/functions/on-storage-available.md', PAGES.filter((page) => scriptOf(page) !== '')];
    await run(`${scriptOf(first)}kubectl wait dv/fedora --for=condition=Ready --timeout=90s`);
    assert.ok(others.length >= 8);
    for (const page of others)
      await run(scriptOf(page)).catch((error) => assert.fail(`${page}: ${error.stderr}${error.stdout}`));
  });
});
