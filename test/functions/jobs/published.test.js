// Disks as people publish them, made by the tools that they use.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { PICK } from '../../../functions/cdi/import/node-pull.ts';
import { importContainer } from '../../../functions/jobs/contract/import.ts';
import { runMeasure } from '../../../functions/jobs/import/measure.ts';
import { withoutFooter } from '../../../functions/jobs/import/vhd.ts';
import { writeVolume } from '../../../functions/jobs/import/write.ts';
import { openVolume } from '../../../functions/jobs/volume/index.ts';
import { buildArtifact, buildImage, buildIndex, ociArchiveOf, startRegistry } from '../../support/registry.js';
import { ranged } from '../../support/ranges.js';
import { chunked, collect } from '../../support/streams.js';
import * as harness from './harness.js';

const { assertHolds, assertImported, assertRefused, assertSucceeded, MIB, need, tarOf } = harness;
const noise = (length, seed = '') => createHash('shake256', { outputLength: length }).update(seed).digest();

/** With more regions than a GNU header and its next block have room for, and a hole at its end. */
const raw = Buffer.alloc(2 * MIB);
for (let region = 0; region < 30; region++) noise(700, `${region}`).copy(raw, region * 32_768);
const other = Buffer.concat([noise(1024, 'other')], MIB);

const OVA = `qemu-img convert -O vmdk -o subformat=streamOptimized disk.img app-disk1.vmdk
  echo '<Envelope/>' >app.ovf; sha256sum app.ovf app-disk1.vmdk >app.mf; head -c 8192 other.img >app.nvram
  tar --format=ustar -cf app.ova app.ovf app.mf app-disk1.vmdk app.nvram`;
const VHD = 'qemu-img convert -O vpc -o subformat=fixed,force_size disk.img disk.vhd';
const NOTES =
  'echo notes >README; sha256sum disk.img >SHA256SUMS; head -c 566 other.img >signature; gzip <README >changelog.gz';

/** Each script writes the file to its standard output. */
const PUBLISHED = {
  "Azure's fixed VHD": `${VHD}; cat disk.vhd`,
  'a fixed VHD in a tar.xz': `${VHD}; tar -c disk.vhd | xz -0`,
  'a v7 tar': 'tar --format=v7 -cz disk.img',
  'gzip and a signature': "gzip <disk.img; printf '# a signature'",
  'xz with SHA-256 and a filter': 'xz --check=sha256 --x86 --lzma2=preset=0 <disk.img',
  bzip2: 'bzip2 <disk.img',
  'zstd with a long window': 'zstd --long=27 <disk.img',
  'a tar.gz with notes and checksums': `${NOTES}; tar -cz README signature disk.img SHA256SUMS changelog.gz`,
  "Google's sparse tar": 'tar --format=oldgnu -Scz disk.img',
  'sparse pax 0.0': 'tar --format=pax --sparse-version=0.0 -Sc disk.img',
  'sparse pax 0.1': 'tar --format=pax --sparse-version=0.1 -Sc disk.img',
  'sparse pax 1.0': 'tar --format=pax -Sc disk.img | zstd',
  "bsdtar's sparse tar": 'bsdtar -cf - disk.img',
  'a tar with a long path': 'long=$(printf %0120d 0); mkdir $long; mv disk.img $long; tar -Sc ./$long',
  'a zip with notes': `${NOTES}; zip -q out.zip README disk.img signature; cat out.zip`,
  'a zip64 that was streamed': 'zip -q -fz out.zip - <disk.img; cat out.zip',
  "a zip with its sizes after the data, and macOS's files":
    'mkdir __MACOSX; head -c 4096 other.img >__MACOSX/._disk.img; bsdtar --format=zip -cf out.zip __MACOSX disk.img; cat out.zip',
  'a zip with bzip2': 'zip -q -Z bzip2 out.zip disk.img; cat out.zip',
  'a zip of a flat vmdk':
    'qemu-img convert -O vmdk -o subformat=monolithicFlat disk.img a.vmdk; zip -q out.zip a*.vmdk; cat out.zip',
  'an OVA': `${OVA}; cat app.ova`,
  'an OVA in a zip': `${OVA}; zip -q0 out.zip app.ova; cat out.zip`,
  'a Vagrant box': `qemu-img convert -O qcow2 disk.img box.img; echo '{}' >metadata.json; echo '# Ruby' >Vagrantfile
    tar -cz ./metadata.json ./Vagrantfile ./box.img`,
  'qcow2.xz in a tar.bz2': 'qemu-img convert -O qcow2 disk.img a; xz -0 a; tar -c a.xz | bzip2',
};

describe('a disk as it is published', () => {
  let site, registry;
  before(async function () {
    [site, registry] = [harness.createSite(), await startRegistry()];
    need(this, 'tar', 'qemu-img');
  });
  after(() => (site.close(), registry.stop()));

  function made(context, script) {
    need(context, ...new Set(script.match(/\b(bsdtar|bzip2|zip|xz|zstd)(?= |$)/g)));
    const cwd = site.folder({ dense: raw, 'other.img': other });
    const sparse = 'cp --sparse=always dense disk.img';
    return execFileSync('sh', ['-ec', `${sparse}\n${script}`], { cwd, maxBuffer: 64 * MIB });
  }
  const pull = async (image, request) => {
    const url = `docker://${(await registry.push('disk', image)).pinned}`;
    return site.run({ source: { kind: 'registry', url }, insecureRegistries: [registry.host], ...request });
  };

  for (const [name, script] of Object.entries(PUBLISHED)) {
    it(`gives the right bytes: ${name}`, async function () {
      const run = await site.importBytes(made(this, script), { sizeBytes: raw.length });
      assertImported(run, raw);
      assert.equal(statSync(run.disk).size, raw.length);
    });
  }

  it('may come from any readable stream', async function () {
    const [volume, bytes] = [site.directory(), made(this, PUBLISHED["Google's sparse tar"])];
    const job = { env: { VOLUME_PATH: volume }, log: { info() {} }, signal: new AbortController().signal };
    const request = { ...harness.DESTINATION, contentType: 'kubevirt' };
    await writeVolume(job, { chunks: Readable.from([bytes]) }, await openVolume(job, request), request);
    assertHolds(join(volume, 'disk.img'), raw);
  });

  describe('a fixed VHD', () => {
    it('fits a Block volume of its size, where a raw disk of that length does not', async function () {
      const fill = (bytes) =>
        site.importBytes(bytes, { volumeMode: 'Block' }, { mounts: { volume: site.file(Buffer.alloc(raw.length)) } });
      const run = await fill(made(this, `${VHD}; cat disk.vhd`));
      assertSucceeded(run);
      assert.ok(readFileSync(run.paths.volume).equals(raw));
      assertRefused(await fill(Buffer.concat([raw, noise(512)])), 'ImageTooLarge', /2097664 bytes/);
    });

    it("loses its footer however it is cut up, and one that is the guest's own stays", async function () {
      const vhd = made(this, `${VHD}; cat disk.vhd`);
      const guest = Buffer.concat([Buffer.alloc(512, 'conectix'), vhd]);
      for (const size of [509, raw.length - 1, raw.length + 3, raw.length + 511]) {
        assert.ok((await collect(withoutFooter(chunked(vhd, size)))).equals(raw));
        assert.ok((await collect(withoutFooter(chunked(guest, size)))).equals(guest));
      }
    });
  });

  describe('among several', () => {
    const SEVERAL = /several disks; set the annotation kube-reflex.dev\/disk to one of "other.img", "disk.img"/;

    for (const script of ['tar -cz other.img disk.img', 'zip -q out.zip other.img disk.img; cat out.zip']) {
      it(`is refused with their names, unless it is picked: ${script}`, async function () {
        const bytes = made(this, script);
        assertRefused(await site.importBytes(bytes), 'InvalidImage', SEVERAL);
        assertImported(await site.importBytes(bytes, { disk: 'disk.img' }), raw);
        assertImported(await site.importBytes(bytes, { disk: 'other.img' }), other);
        assertRefused(await site.importBytes(bytes, { disk: 'img' }), 'InvalidImage', /no file "img".*"disk.img"/);
      });
    }

    it('leaves a device empty when it is refused', async function () {
      const mounts = { volume: site.file(Buffer.alloc(raw.length)) };
      const run = await site.importBytes(made(this, 'tar -c other.img disk.img'), { volumeMode: 'Block' }, { mounts });
      assertRefused(run, 'InvalidImage', SEVERAL);
      assertHolds(mounts.volume, Buffer.alloc(0));
    });

    it('is picked within an inner archive by the path that the refusal gives', async function () {
      const bytes = made(this, 'tar -cf a.ova other.img disk.img; tar -cz a.ova');
      assertRefused(await site.importBytes(bytes), 'InvalidImage', /"a.ova\/other.img", "a.ova\/disk.img"/);
      assertImported(await site.importBytes(bytes, { disk: 'a.ova/disk.img' }), raw);
    });

    it('is not guessed from a name that comes twice, or that nothing has', async () => {
      const twice = await tarOf({ name: 'a/x', data: other }, { name: 'b/x', data: raw });
      assertRefused(await site.importBytes(twice, { disk: 'x' }), 'InvalidImage', /several files "x"/);
      assertImported(await site.importBytes(twice, { disk: 'b/x' }), raw);
      assertRefused(await site.importBytes(raw, { disk: 'x' }), 'InvalidImage', /no archive/);
    });

    it("is found by a node pull's sidecar", () => {
      const pick = (names, PICKED_DISK = '') => {
        const cwd = site.folder(Object.fromEntries(names.map((name) => [name, 'x'])));
        return String(
          execFileSync('/bin/sh', ['-c', `${PICK}\nprintf %s "$1"`], { cwd, env: { PICKED_DISK }, stdio: 'pipe' }),
        );
      };
      assert.deepEqual([pick(['a b', 'a b.sha256', 'README']), pick(['a', '$(b)'], '$(b)')], ['a b', '$(b)']);
      assert.throws(() => pick(['a', 'b']), /It holds: a b/);
    });
  });

  describe('is refused', () => {
    const overlay = 'qemu-img create -q -f qcow2 -F raw -b "$PWD/disk.img" overlay';
    const cases = {
      'with a backing file, in a tar': [`${overlay}; tar -cz overlay`, 'UnsafeImage', /backing file/],
      'with a backing file, in a zip': [`${overlay}; zip -q a.zip overlay; cat a.zip`, 'UnsafeImage', /backing file/],
      'under a path that leaves a tar': ['mkdir a; cd a; tar -Pc ../disk.img', 'UnsafeImage', /leads out/],
      'under a path that leaves a zip': ['mkdir a; cd a; zip -q - ../disk.img', 'UnsafeImage', /leads out/],
      'as a link': ['ln -s "$PWD/disk.img" link.img; tar -c link.img', 'InvalidImage', /no disk.*contentType: archive/],
      'as data that is compressed': [
        'seq 100000 | gzip >data.csv.gz; tar -c data.csv.gz',
        'InvalidImage',
        /is no disk/,
      ],
      'as an extent of a split vmdk': [
        'qemu-img create -q -f vmdk -o subformat=twoGbMaxExtentFlat a.vmdk 2049M; tar -Sc a-f002.vmdk a.vmdk',
        'UnsafeImage',
        /other extents/,
      ],
      'as a program': ['head -c 70001 other.img >tool; tar -c tool', 'InvalidImage', /no disk/],
      'from a tar that is cut off after it': ['tar -c disk.img | head -c 2097664', 'DownloadFailed', /cut off/],
      'from a zip that is cut off': [
        'zip -q a.zip disk.img; head -c -9 a.zip',
        'InvalidImage',
        /zip is damaged or cut/,
      ],
      'from a zip that fails its checksum': [
        'zip -q0 a.zip disk.img; printf x | dd of=a.zip bs=1 seek=99999 conv=notrunc status=none; cat a.zip',
        'InvalidImage',
        /checksum does not match/,
      ],
      'from a zip64 whose directory is said to lie far past its end': [
        `zip -q -fz a.zip disk.img; at=$(($(wc -c <a.zip) - 27))
        printf x | dd of=a.zip bs=1 seek=$at conv=notrunc status=none; cat a.zip`,
        'InvalidImage',
        /zip is damaged or cut off: .* past its end/,
      ],
      'from an encrypted zip': ['zip -q -P secret a.zip disk.img; cat a.zip', 'InvalidImage', /encrypted/],
      'as a terabyte of holes': ['truncate -s 1T disk.img; tar -Sc disk.img', 'ImageTooLarge', /needs 1 TiB/],
    };
    for (const [name, [script, reason, message]] of Object.entries(cases)) {
      it(name, async function () {
        assertRefused(await site.importBytes(made(this, script)), reason, message);
      });
    }

    it('behind a bomb, or too many files', async function () {
      need(this, 'zstd');
      const note = await tarOf({ name: 'note', data: 'text'.repeat(20_000), pax: { size: String(2 ** 40 + 1) } });
      const [start, zeros] = [note.subarray(0, 70_000), Buffer.alloc(32 * MIB)].map((input) =>
        execFileSync('zstd', { input }),
      );
      const bomb = Buffer.concat([start, ...Array(1000).fill(zeros)]);
      assertRefused(await site.importBytes(bomb), 'ImageTooLarge', /far more than the volume/);
      const many = Buffer.concat([...Array(10_001).fill((await tarOf({ name: 'a', data: '' })).subarray(0, 512))]);
      assertRefused(await site.importBytes(gzipSync(many)), 'InvalidImage', /over 10000 files/);
    });

    it('if the download fails its checksum after the disk has passed', async function () {
      for (const script of ['tar -c disk.img', 'zip -q - disk.img']) {
        const source = { kind: 'http', url: await site.serve(made(this, script)), checksum: `md5:${'0'.repeat(32)}` };
        assertRefused(await site.run({ source }), 'ChecksumError', /mismatch/);
      }
    });

    it('if the file is written to during the download, or changes under a weak ETag', async () => {
      let asked = 0;
      const inPlace = (_, response) =>
        response.writeHead(200, { 'last-modified': new Date(asked++ ? Date.now() : 0).toUTCString() }).end(raw);
      const weak = (request, response) => {
        const headers = { etag: `W/"${asked++}"`, 'last-modified': new Date(0).toUTCString() };
        return ranged(raw, { headers, cutAfter: MIB })(request, response);
      };
      for (const answer of [inPlace, weak])
        assertRefused(
          await site.run({ source: { kind: 'http', url: await site.serve(answer) } }),
          'DownloadFailed',
          /changed/,
        );
    });

    it('by name, where scratch space is lacking', async function () {
      const run = await site.importBytes(made(this, 'zip -q - disk.img'), { scratch: false });
      assertRefused(run, 'ScratchSpaceRequired', /zip/);
    });
  });

  it("unpacks KubeVirt's export, a sparse tar, as an archive", async function () {
    const run = await site.importBytes(made(this, 'echo x >a; tar -Sc disk.img a'), { contentType: 'archive' });
    assertSucceeded(run);
    assert.deepEqual(readdirSync(run.paths.volume), ['a', 'disk.img']);
    assert.ok(readFileSync(run.disk).equals(raw) && statSync(run.disk).blocks * 512 < MIB);
  });

  describe('in a registry', () => {
    it('may have a checksum beside it, or another disk if it is picked', async () => {
      assertImported(await pull({ files: { 'disk/a.img.sha256': 'abc', 'disk/a.img': raw, 'disk/z': 'notes' } }), raw);
      assertImported(await pull({ layers: [{ 'disk/a': raw }, { 'disk/b': other }] }, { disk: 'a' }), raw);
    });

    it('is not taken from below a broken layer, though a note lies above that', async () => {
      const run = await pull({ layers: [{ 'disk/a': other }, Buffer.from('not an archive'), { 'disk/README': 'x' }] });
      assertRefused(run, 'InvalidImage', /layer/);
    });

    it('may be the layer of an artifact', async () => {
      const qcow2 = site.converted(raw, 'qcow2');
      assertImported(await pull(buildArtifact({ 'disk.qcow2': qcow2, 'README.md': 'notes' })), raw);
      const two = buildArtifact({ 'root.raw.gz': gzipSync(raw), data: other });
      assertRefused(await pull(two), 'InvalidImage', /several disks.*"root.raw.gz", "data"/);
      assertImported(await pull(two, { disk: 'root.raw.gz' }), raw);
    });

    it("is not taken from an artifact's layer that fails its digest", async () => {
      registry.intercept = ({ url }, response, forward) =>
        url.includes('/blobs/') ? response.end(Buffer.from(raw).fill(1, MIB, MIB + 1)) : forward();
      const run = await pull(buildArtifact({ disk: raw })).finally(() => registry.reset());
      assertRefused(run, 'DownloadFailed', /digest/);
    });
  });

  describe('in an OCI archive', () => {
    const fromFile = (path, fields) =>
      site.run({ source: { kind: 'registry', url: `oci-archive://${path}`, ...fields } });
    const containerDisk = (disk, env) => buildImage({ files: { 'disk/a': disk }, env });

    it('is read from a path or from a download, with its labels', async () => {
      const archive = await ociArchiveOf({ latest: await containerDisk(raw, ['KUBEVIRT_IO_OS=x']) });
      for (const run of [await fromFile(site.file(archive)), await site.importBytes(gzipSync(archive))]) {
        assertImported(run, raw);
        assert.deepEqual(run.labels, { 'kubevirt.io/os': 'x' });
      }
      assertImported(await site.importBytes(await ociArchiveOf({ vm: buildArtifact({ root: gzipSync(raw) }) })), raw);
    });

    it('is chosen by name and architecture', async () => {
      const platforms = { 'linux/amd64': await containerDisk(other), 'linux/s390x': await containerDisk(raw) };
      const path = site.file(await ociArchiveOf({ old: await containerDisk(other), new: await buildIndex(platforms) }));
      assertRefused(await fromFile(path), 'InvalidImage', /several images: "old, new"/);
      assertImported(await fromFile(`${path}:new`, { architecture: 's390x' }), raw);
    });

    it("is still an image, and verified, after a README and macOS's files", async () => {
      const notes = await tarOf({ name: 'README', data: Buffer.from('a') }, { name: '._blobs', data: noise(163) });
      const noted = (archive) => Buffer.concat([notes.subarray(0, 4 * 512), archive]);
      const labelled = await ociArchiveOf({ latest: await containerDisk(raw, ['KUBEVIRT_IO_OS=x']) });
      const run = await fromFile(site.file(noted(labelled)));
      assertImported(run, raw);
      assert.deepEqual(run.labels, { 'kubevirt.io/os': 'x' });
      const damaged = noted(await ociArchiveOf({ vm: buildArtifact({ root: raw }) }));
      damaged[damaged.indexOf(raw.subarray(0, 700)) + MIB] = 1;
      assertRefused(await site.importBytes(damaged), 'DownloadFailed', /digest/);
    });

    it('is verified, and no other file of the container is taken', async () => {
      const archive = await ociArchiveOf({ vm: buildArtifact({ root: raw }) });
      archive[archive.indexOf(raw.subarray(0, 700)) + MIB] = 1;
      assertRefused(await fromFile(site.file(archive)), 'DownloadFailed', /digest/);
      for (const bytes of [raw, gzipSync(raw), await tarOf({ name: 'a', data: raw })]) {
        assertRefused(await fromFile(site.file(bytes)), 'InvalidImage', /no OCI archive at that path/);
      }
    });
  });

  describe('tells its size', () => {
    const program = { name: 'measure', run: runMeasure, container: importContainer };
    const measure = async (answer) =>
      site.run({ source: { kind: 'http', url: await site.serve(answer) } }, { program });

    it('from the start of a download that never ends', async function () {
      const converted = ['qcow2', 'vmdk', 'vdi', 'vpc -o force_size', 'vhdx -o block_size=16M'].map(
        (format) => `qemu-img convert -O ${format} disk.img out; cat out`,
      );
      for (const script of [...converted, 'tar -Sc disk.img | gzip', 'zstd -c disk.img', 'cat disk.img']) {
        const bytes = made(
          this,
          `head -c 1M /dev/urandom | dd of=disk.img bs=4K seek=1 conv=notrunc status=none; ${script}`,
        );
        const run = await measure((_, response) => {
          response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, -1));
        });
        assert.equal(run.imageBytes, raw.length, `${script}: ${run.message}`);
      }
    });

    it('or says that it cannot', async function () {
      for (const script of ['gzip <disk.img', 'zip -q - disk.img']) {
        const { reason, retry } = await measure(made(this, script));
        assert.deepEqual([reason, retry], ['SizeUnknown', false]);
      }
    });
  });
});
