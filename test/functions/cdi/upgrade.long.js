// The last release finishes some disks and is stopped in the middle of others. Today's functions take over.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { HOLD, together, useWorld } from '../on-snapshot-ready/fixtures.js';
import { REFLEX } from '../../support/cli.js';
import { startRegistry } from '../../support/registry.js';
import { releaseAt } from '../../support/release.js';
import { PATIENCE_MS } from '../../support/wait.js';
import { assertHolds, BLANK, BLOCK, by, cdi, claimOf, found, LATE, MIB, someDisk, useKit } from './kit.js';

const PLAIN = { isPlain: true };
const LARGER = { storage: '8Mi' };

/**
 * The stand-in has one image. This runs the release's program for each Job that the release made, as its tag would, and
 * holds every Job but an import over HTTP while the file `gate` exists.
 */
const jobProgram = (folder, earlier, current) => `
  import { createHash } from 'node:crypto';
  import { existsSync, writeFileSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  const file = (name) => ${JSON.stringify(folder)} + '/' + name;
  const request = process.env.IMPORT_REQUEST ?? process.env.CLONE_REQUEST ?? '';
  const seen = file(createHash('sha256').update(process.argv[2] + request).digest('hex'));
  if (!existsSync(file('upgraded'))) writeFileSync(seen, '');
  while (existsSync(file('gate')) && !request.includes('http://')) await setTimeout(200);
  await import(existsSync(seen) ? ${JSON.stringify(earlier)} : ${JSON.stringify(current)});
`;

describe('an upgrade from the last release', function () {
  this.timeout(6 * PATIENCE_MS);
  const world = useWorld({ loop: false });
  const { place, serve } = useKit(world);
  /** By the name of a case, what is to hold after the upgrade. */
  const checks = new Map();
  const cleanups = [];
  let registry;

  function run(program) {
    const { cluster, node } = world;
    const flags = ['--kubeconfig', cluster.kubeconfig, '--image', node.image, '--insecure-registry', registry.host];
    const functions = ['--functions', 'on-storage-available,on-snapshot-ready', '--port', '0'];
    const stdio = ['ignore', 'ignore', process.env.TEST_LOG ? 'inherit' : 'ignore'];
    const child = spawn(process.execPath, [program, 'run', ...flags, ...functions], {
      stdio,
      env: {},
      cwd: node.dataDir,
    });
    const ended = once(child, 'close');
    const kill = () => (child.kill('SIGKILL'), ended);
    cleanups.push(kill);
    return kill;
  }

  const importing = (fields, options, state) => async () => {
    const [here, image] = [await place(fields), serve(someDisk(8 * MIB), state)];
    return {
      here,
      image,
      bytes: image.bytes,
      target: await here.dataVolume(image.source, { storage: '16Mi', ...options }),
    };
  };
  const cloning =
    (fields, options, { isAcross, from = (source) => source } = {}) =>
    async () => {
      const golden = await place(fields);
      const source = await golden.source();
      const [origin, here] = [await from(source), isAcross ? await golden.neighbour() : golden];
      return {
        here,
        golden,
        sources: [source, origin],
        bytes: source.bytes,
        target: await here.clone(origin, options),
      };
    };

  /** A VM has written to it since. */
  const finished = (start) => async () => {
    const { here, target, bytes, sources = [] } = await start();
    const { metadata } = await here.finished(target, bytes);
    await here.hasOnly(target, ...sources);
    const own = someDisk(bytes.length);
    await world.node.write(target, own);
    const path = await world.node.pathOf(target);
    const { mtimeMs } = statSync(path);
    return async () => {
      // What it puts back shows that today's function has reconciled the disk.
      await world.cluster.patch(target, { status: { conditions: null } }, 'status');
      await world.until(target, ({ status }) => status.conditions !== undefined);
      await here.annotate(claimOf(target), { [cdi('storage.pod.phase')]: null, [cdi('clonePhase')]: null });
      await here.claimOf(target, (live) => /"Succeeded"/.test(JSON.stringify(live.metadata.annotations)));
      assert.equal((await here.finished(target, own)).metadata.uid, metadata.uid);
      assert.deepEqual([statSync(path).mtimeMs, await here.jobs()], [mtimeMs, []]);
    };
  };

  const hasPod = ({ here, golden = here }) =>
    found(async () =>
      (await golden.list({ apiVersion: 'v1', kind: 'Pod' })).some(({ status }) => status.phase === 'Running'),
    );
  const inFlight =
    (start, { until = hasPod, then } = {}) =>
    async () => {
      const fill = await start();
      await until(fill);
      const { here, golden = here, target, bytes, sources = [] } = fill;
      return async () => {
        await then?.(fill);
        await here.finished(target, bytes);
        await Promise.all([here, golden].map((each) => each.hasOnly(target, ...sources)));
        if (sources[0]) assertHolds(await world.node.read(sources[0]), bytes);
      };
    };

  const isHalfWritten = async ({ target, bytes }) => {
    const path = await world.node.pathOf(target);
    await found(() =>
      readFileSync(path)
        .subarray(MIB, 2 * MIB)
        .equals(bytes.subarray(MIB, 2 * MIB)),
    );
  };
  const downloading = { until: ({ image }) => image.asked(), then: ({ image }) => image.open() };

  const FINISHED = {
    'an import': finished(importing()),
    'an import into Block on plain storage': finished(importing(PLAIN, BLOCK)),
    'a clone by snapshot': finished(cloning({}, by('snapshot'))),
    'a copy on plain storage': finished(cloning(PLAIN)),
  };

  const IN_FLIGHT = {
    'an import': inFlight(importing({}, {}, 'held'), downloading),
    'an import on plain storage, whose download breaks': inFlight(importing(PLAIN, {}, 'held'), {
      ...downloading,
      // So small an image could be fetched whole by a pod of the replaced Job, before the garbage collector stops it.
      async then({ here, image }) {
        const [earlier] = await here.jobs();
        image.cut();
        image.state = 'down';
        await found(async () =>
          (await here.jobs()).some(({ metadata, spec }) => metadata.uid !== earlier.metadata.uid && !spec.suspend),
        );
        image.open();
      },
    }),
    'an import into Block': inFlight(importing({}, BLOCK, 'held'), { ...downloading, until: isHalfWritten }),
    'an import into Block, whose download breaks': inFlight(importing({}, BLOCK, 'held'), {
      until: isHalfWritten,
      then: ({ image }) => image.cut(),
    }),
    'an import that is failing': inFlight(importing({}, {}, 'down'), {
      ...downloading,
      until: ({ target }) => world.says(target, 'DownloadFailed'),
    }),
    'an import that waits for its consumer': inFlight(importing(LATE), {
      until: ({ here, target }) => here.phase(target, 'WaitForFirstConsumer'),
      then: ({ here, target }) => here.placeOn(target, world.node.otherName),
    }),
    'an import from a registry': inFlight(async () => {
      const [here, bytes] = [await place(), someDisk()];
      const { reference } = await registry.push('os', { files: { 'disk/os.img': bytes } });
      return { here, bytes, target: await here.dataVolume({ registry: { url: `docker://${reference}` } }) };
    }),
    'an import of an archive': inFlight(async () => {
      const [here, bytes] = [await place(), someDisk()];
      const cwd = mkdtempSync(join(world.node.dataDir, 'archive-'));
      writeFileSync(join(cwd, 'disk.img'), bytes);
      const image = serve(execFileSync('tar', ['-c', 'disk.img'], { cwd, maxBuffer: 2 * MIB }), 'held');
      return { here, image, bytes, target: await here.dataVolume(image.source, { spec: { contentType: 'archive' } }) };
    }, downloading),
    'a blank disk': inFlight(async () => {
      const here = await place();
      return { here, target: await here.dataVolume(BLANK) };
    }),
    'a clone by snapshot': inFlight(cloning({}, { ...LARGER, ...by('snapshot') }, { isAcross: true })),
    'a csi-clone': inFlight(cloning({}, { ...LARGER, ...by('csi-clone') })),
    'a copy': inFlight(cloning({}, by('copy'))),
    'a copy across namespaces': inFlight(cloning({}, by('copy'), { isAcross: true })),
    'a copy on plain storage, across namespaces': inFlight(cloning(PLAIN, {}, { isAcross: true })),
    'a copy with usePopulator false': inFlight(
      cloning({}, { annotations: { [cdi('storage.usePopulator')]: 'false' } }),
    ),
    'a copy of a snapshot': inFlight(cloning({}, by('copy'), { from: (source) => world.addSnapshot(source) })),
    'a clone of a snapshot that is not ready': inFlight(
      cloning({}, {}, { from: (source) => world.addSnapshot(source, { isHeld: true }) }),
      {
        until: ({ target }) => world.until(target, ({ status }) => status?.conditions !== undefined),
        then: ({ sources }) => world.cluster.patch(sources[1], { metadata: { annotations: { [HOLD]: null } } }),
      },
    ),
    'a copy into a PVC that has no DataVolume': inFlight(async () => {
      const here = await place();
      const source = await here.source();
      const target = await world.clone(source, { strategy: 'copy', storageClassName: here.className });
      return { here, target, sources: [source], bytes: source.bytes };
    }),
  };

  const prepare = (cases) => Promise.all(Object.values(cases).map(async (start) => checks.set(start, await start())));
  const checksOf = (cases) =>
    Object.fromEntries(Object.entries(cases).map(([name, start]) => [name, () => checks.get(start)()]));

  before(async function () {
    const release = join(await releaseAt(this), 'dist');
    const folder = mkdtempSync(join(tmpdir(), 'reflex-upgrade-'));
    registry = await startRegistry({ real: false });
    cleanups.push(() => (rmSync(folder, { recursive: true }), registry.stop()));
    const { site } = world.node;
    writeFileSync(join(folder, 'job.mjs'), jobProgram(folder, join(release, 'job.js'), site.jobProgram));
    site.jobProgram = join(folder, 'job.mjs');

    const kill = run(join(release, 'reflex.js'));
    await prepare(FINISHED);
    writeFileSync(join(folder, 'gate'), '');
    await prepare(IN_FLIGHT);
    await kill();
    writeFileSync(join(folder, 'upgraded'), '');
    run(REFLEX);
    // Today's functions meet the release's Jobs while those still run.
    const probe = await place();
    await probe.claimOf(await probe.dataVolume(BLANK));
    rmSync(join(folder, 'gate'));
  });

  together('finishes', checksOf(IN_FLIGHT));
  together('leaves untouched what was', checksOf(FINISHED));

  after(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
});
