/** The files of a tar, or if it is an OCI archive, those of its image. */
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { type LayoutFile, openLayout } from '../../../adapters/registry/index.ts';
import { JobFailure } from '../failure.ts';
import { MIB } from '../sizes.ts';
import type { Bundle, Download, Member } from './download.ts';
import { isNote, MAX_MEMBERS } from './pick.ts';
import { bundleOf, notAnOciArchive } from './registry.ts';
import type { ScratchFile } from './scratch.ts';
import { pathIn, tarEntries } from './tar.ts';

const OF_A_LAYOUT = /^(oci-layout|blobs\/sha\d+\/[0-9a-f]{64,128})$/;
const MAX_HELD_BYTES = 8 * MIB;

export async function openTar({ chunks, image }: Download, scratch: () => Promise<ScratchFile>): Promise<Bundle> {
  const all = membersOf(chunks);
  // An index.json or a README may come first in any tar, so they are held until a file tells which kind this is.
  const held: Member[] = [];
  let [step, room] = [await all.next(), MAX_HELD_BYTES];
  while (!step.done && isNote(step.value) && (room -= step.value.size) >= 0 && held.length < MAX_MEMBERS) {
    const bytes = await buffer(step.value.open());
    held.push({ ...step.value, open: () => Readable.from([bytes]) });
    step = await all.next();
  }
  const first = step.done ? undefined : step.value;
  async function* members(): AsyncGenerator<Member, void> {
    yield* held;
    if (first) yield first;
    yield* all;
  }
  if (!OF_A_LAYOUT.test(first?.name ?? '')) {
    if (image) throw notAnOciArchive();
    return { kind: 'archive', members: members() };
  }

  const file = await scratch();
  const files = new Map<string, LayoutFile>();
  for await (const member of members()) {
    if (files.size > MAX_MEMBERS) throw new JobFailure('InvalidImage', `the archive has over ${MAX_MEMBERS} files`);
    files.set(member.name, await file.append(member.open(), member.size));
  }
  return bundleOf(await openLayout(files, image ?? {}));
}

async function* membersOf(archive: AsyncIterable<Buffer>): AsyncGenerator<Member, void> {
  for await (const { name, type, size, chunks } of tarEntries(archive)) {
    const path = pathIn(name);
    if (type === 'file') yield { name: path, size, open: () => chunks };
    // As the rest of a file that began in another volume of the archive.
    else if (size > 0 && type === 'special entry')
      throw new JobFailure('InvalidImage', `${JSON.stringify(path)} is a ${type}`);
  }
}
