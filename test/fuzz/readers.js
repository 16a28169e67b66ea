// The readers of archives and compression. A damaged file gives the right disk or a clear refusal, and never hangs.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { explain } from '../../functions/jobs/failure.ts';
import { withContent } from '../../functions/jobs/import/unwrap.ts';
import { withoutFooter } from '../../functions/jobs/import/vhd.ts';
import { createSite, need } from '../functions/jobs/harness.js';
import { buildArtifact, ociArchiveOf } from '../support/registry.js';
import { chunked } from '../support/streams.js';

const disk = Buffer.alloc(64 * 1024);
for (let at = 0; at < 6; at++)
  createHash('shake256', { outputLength: 512 })
    .update(`${at}`)
    .digest()
    .copy(disk, at * 8192);
const TAR = 'tar --mtime=@0 --hole-detection=raw -b1 -Sc';

/** A plain tar has no checksum of its contents or its sparse maps, so any disk that it gives will do. */
const SAMPLES = {
  gzip: { script: 'head -c 9000 disk.img | gzip; tail -c +9001 disk.img >rest; touch -d @1 rest; gzip -c rest' },
  zip: { script: 'zip -qX a.zip notes disk.img; cat a.zip', needs: ['zip'] },
  zip64: { script: 'zip -qX -fz a.zip disk.img; cat a.zip', needs: ['zip'] },
  xz: { script: 'xz -0 <disk.img', needs: ['xz'] },
  zstd: { script: 'zstd -c disk.img', needs: ['zstd'] },
  bzip2: { script: 'bzip2 <disk.img', needs: ['bzip2'] },
  'fixed VHD': {
    script: 'qemu-img convert -O vpc -o subformat=fixed,force_size disk.img a; cat a',
    needs: ['qemu-img'],
    isUnchecked: true,
    isNeverRefused: true,
  },
  'pax 0.1': { script: `${TAR} --format=pax --sparse-version=0.1 disk.img`, isUnchecked: true },
  'GNU tar': { script: `${TAR} notes disk.img`, isUnchecked: true },
  'pax 0.0': { script: `${TAR} --format=pax --sparse-version=0.0 disk.img`, isUnchecked: true },
  'pax 1.0': { script: `${TAR} --format=pax disk.img notes`, isUnchecked: true },
  'OCI archive': {
    make: () => ociArchiveOf({ vm: buildArtifact({ 'disk.img': disk.subarray(0, 1024) }) }),
    length: 1024,
    // Damage to a name could make a plain tar of it.
    image: {},
  },
};

/** So that damage gets past a tar header's checksum. */
function mendChecksums(bytes) {
  for (let at = 0; at + 512 <= bytes.length; at += 512) {
    if (bytes.toString('latin1', at + 257, at + 262) !== 'ustar') continue;
    const sum = bytes
      .fill(' ', at + 148, at + 156)
      .subarray(at, at + 512)
      .reduce((all, byte) => all + byte, 0);
    bytes.write(`${sum.toString(8).padStart(6, '0')}\0`, at + 148);
  }
  return bytes;
}

export function fuzzReaders({ seed, numRuns }) {
  let site, job;
  before(() => {
    site = createSite();
    job = { env: { SCRATCH_PATH: site.directory() }, log: { info() {} }, signal: new AbortController().signal };
  });
  after(() => site.close());

  /** `undefined` for a refusal. */
  async function read(bytes, size, image) {
    const options = { capacity: disk.length, scratch: true };
    return withContent(job, { chunks: chunked(bytes, size), image }, options, async ({ chunks, length }) => {
      const parts = [];
      if (!(length > 1 << 20)) for await (const chunk of withoutFooter(chunks)) parts.push(chunk);
      if (parts.length > 0) assert.equal(Buffer.concat(parts).length, length ?? Buffer.concat(parts).length);
      return parts.length > 0 ? Buffer.concat(parts) : undefined;
    }).catch((error) => assert.notEqual(explain(error).reason, 'Error', error.stack));
  }

  for (const [name, { script, make, needs = [], isUnchecked, isNeverRefused, length, image }] of Object.entries(
    SAMPLES,
  )) {
    it(`for a damaged ${name} file`, async function () {
      need(this, 'tar', ...needs);
      const cwd = site.folder({ dense: disk, notes: 'notes' });
      const prelude = 'cp --sparse=always dense disk.img; touch -d 2020-01-01 *';
      const sample = make ? await make() : execFileSync('sh', ['-ec', `${prelude}; ${script}`], { cwd });
      const right = disk.subarray(0, length);
      assert.ok((await read(sample, 97, image)).equals(right));
      const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x80, 0xff, ...Buffer.from('0179\n=SxL')));
      // The first bytes stay, or it would be a raw disk.
      const edits = fc.array(fc.tuple(fc.integer({ min: 10, max: sample.length - 1 }), byte), { maxLength: 4 });
      const end = fc.oneof(fc.constant(sample.length), fc.integer({ min: 512, max: sample.length }));
      const verdicts = new Set();
      const holds = async (changes, cut, size) => {
        const bytes = Buffer.from(sample);
        for (const [at, value] of changes) if (at < 257 || at > 262) bytes[at] = value;
        const found = await read(mendChecksums(bytes).subarray(0, cut), size, image);
        verdicts.add(found !== undefined);
        // A gzip file may end after any member.
        const expected = name === 'gzip' && cut < sample.length ? right.subarray(0, found?.length) : right;
        return !found || isUnchecked || found.equals(expected);
      };
      await fc.assert(fc.asyncProperty(edits, end, fc.integer({ min: 300, max: 9000 }), holds), { seed, numRuns });
      assert.ok(verdicts.size === 2 || isNeverRefused);
    });
  }
}
