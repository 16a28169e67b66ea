import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/cleanup.js';
import { reflex, spawnReflex } from '../support/cli.js';
import { shell } from '../support/shell.js';
import { eventually } from '../support/wait.js';

const processesIn = (folder) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(folder));

describe('reflex sandbox', function () {
  this.timeout(240_000);

  async function start(folder, ...args) {
    const sandbox = spawnReflex(['sandbox', '--port', '0', '--data-dir', folder, ...args], {
      env: { KUBECONFIG: '/no/such/file' },
    });
    await eventually(() => sandbox.stdout.includes('Ctrl-C') || sandbox.child.exitCode !== null, 200_000);
    assert.equal(sandbox.child.exitCode, null, sandbox.stderr);
    return sandbox;
  }

  it('plays its demonstration, prints lines that work, refuses a second start, and leaves nothing on Ctrl-C', async () => {
    const folder = join(scratchFolder(), "it's here");
    const sandbox = await start(folder);
    assert.match(sandbox.stdout, /dev\.kube-reflex\.\w+\.\w+ woke on-crd-deleted.*\n +The CRD is back after \d+ ms/);
    assert.ok(existsSync(join(folder, 'kubeconfig')));

    const lines = sandbox.stdout.split('try:\n\n')[1].split('\n\n')[0];
    // Each deleted object comes back, which can hang a kubectl that waits.
    const deleted = [...lines.matchAll(/kubectl delete (\w+) (\S+)(.*)/g)];
    assert.deepEqual(
      deleted.map(([, kind, , flags]) => kind + flags),
      ['crd --wait=false', 'pvc --wait=false', 'pvc --wait=false'],
    );
    const names = deleted.map(([, kind, name]) => `${kind}/${name}`).join(' ');
    const uids = async () =>
      (
        await shell(`${lines.split('kubectl get')[0]}kubectl get ${names} -o jsonpath='{.items[*].metadata.uid}'`)
      ).split(' ');
    const before = await uids();
    assert.match(await shell(lines), /"outcome": "/);
    await eventually(async () => assert.equal(new Set([...before, ...(await uids())]).size, 6));

    const second = await reflex(['sandbox', '--port', '0', '--data-dir', folder]);
    assert.deepEqual([second.code, second.stdout], [1, '']);
    assert.match(
      second.stderr,
      new RegExp(`^reflex: a sandbox is running in .* \\(process ${sandbox.child.pid}\\).*\n$`),
    );

    assert.equal((await sandbox.stop('SIGINT')).code, 0);
    assert.deepEqual(processesIn(folder), []);
  });

  it('takes its control plane along when it is killed, and starts again in the same folder', async () => {
    const folder = scratchFolder();
    const killed = await start(folder, '--no-demo');
    assert.ok(processesIn(folder).length > 3);
    await killed.stop('SIGKILL');
    await eventually(() => assert.deepEqual(processesIn(folder), []));
    await start(folder, '--no-demo');
  });

  it('says what to install when it finds neither the programs nor an installer', async () => {
    const env = { PATH: '', KUBEBUILDER_ASSETS: '', XDG_CACHE_HOME: scratchFolder() };
    const { code, stderr } = await reflex(['sandbox', '--port', '0', '--data-dir', scratchFolder()], { env });
    assert.equal(code, 1);
    assert.match(stderr, /^reflex: the sandbox needs etcd, .*kind cluster.*\n$/);
  });
});
