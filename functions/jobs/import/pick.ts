/** Finds the one disk among a bundle's files. Only what is surely no disk is passed over, so a doubt is a refusal. */
import { posix } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { detectCompression, peek } from '../../../adapters/compression/index.ts';
import { DISK_ANNOTATION, NOTE_ENDINGS } from '../contract/import.ts';
import { JobFailure } from '../failure.ts';
import { MIB } from '../sizes.ts';
import type { Bundle, Member } from './download.ts';
import { hasMagic, HEAD_BYTES, refersElsewhere, SECTOR, textOf } from './formats.ts';

export const MAX_MEMBERS = 10_000;
const MAX_NOTE_BYTES = 16 * MIB;
const NAMES_SHOWN = 8;
/** How long to read on past a second disk, only to tell the user the names of the others. */
const LISTING_MS = 10_000;
const NOTE_NAME = new RegExp(
  `(\\.(${NOTE_ENDINGS.join('|')})|^(readme|licen[cs]e|copying|changelog|\\.ds_store|\\._.*))(\\.(gz|xz|zst|bz2))?$`,
  'i',
);

export interface Place {
  /** The names of the files that the bundle lies in, each with a slash after it. */
  readonly path: string;
  /** What is left of the user's choice. */
  readonly wanted: string | undefined;
}

export interface Picked {
  readonly chunks: AsyncIterable<Buffer>;
  readonly length: number;
  readonly place: Place;
}

interface Match {
  readonly member: Member;
  readonly chunks: AsyncIterable<Buffer>;
}

/** A second disk in a stream fails `chunks` at its end. */
export async function pickDisk(bundle: Bundle, place: Place): Promise<Picked> {
  const { path, wanted } = place;
  const disks: string[] = [];
  const refusal = (fault: string): JobFailure => {
    const names = disks.slice(0, NAMES_SHOWN).map((name) => JSON.stringify(path + name));
    const more = disks.length > NAMES_SHOWN ? ` and ${disks.length - NAMES_SHOWN} more` : '';
    const choice = `; set the annotation ${DISK_ANNOTATION} to one of ${names.join(', ')}${more}`;
    const otherwise = bundle.kind === 'archive' ? '; to unpack a tar as it is, set contentType: archive' : '';
    return new JobFailure('InvalidImage', `the ${bundle.kind} holds ${fault}${disks.length > 0 ? choice : otherwise}`);
  };
  const matches = matchesIn(bundle, wanted, disks);
  const first = await matches.next();
  if (first.done) throw refusal(wanted ? `no file ${JSON.stringify(wanted)}` : 'no disk');
  const { member, chunks } = first.value;
  member.onPicked?.();

  async function requireNoOther(): Promise<void> {
    if ((await matches.next()).done) return;
    const list = async (): Promise<void> => {
      while (!(await matches.next()).done);
    };
    await Promise.race([list().catch(() => undefined), sleep(LISTING_MS, undefined, { ref: false })]);
    throw refusal(wanted ? `several files ${JSON.stringify(wanted)}` : 'several disks');
  }
  async function* streamed(): AsyncGenerator<Buffer, void> {
    try {
      yield* chunks;
      await requireNoOther();
    } finally {
      matches.return().catch(() => undefined);
    }
  }

  const isList = Array.isArray(bundle.members);
  if (isList) await requireNoOther();
  return {
    chunks: isList ? member.open() : streamed(),
    length: member.size,
    place: { path: `${path}${member.name}/`, wanted: restOf(wanted ?? '', member.name) || undefined },
  };
}

/** It adds the name of each disk that it passes to `disks`. */
async function* matchesIn(bundle: Bundle, wanted: string | undefined, disks: string[]): AsyncGenerator<Match, void> {
  let count = 0;
  for await (const member of bundle.members) {
    if (++count > MAX_MEMBERS) throw new JobFailure('InvalidImage', `the ${bundle.kind} has over ${MAX_MEMBERS} files`);
    const { name } = member;
    const isNamed = wanted !== undefined && restOf(wanted, name) !== undefined;
    if (!isNamed && isNote(member)) continue;
    const { head, stream } = await peek(member.open(), HEAD_BYTES);
    refuseParts(textOf(head) ?? '', wanted);
    const isDisk = mayBeDisk(member, head, bundle.kind);
    if (isDisk) disks.push(name.slice(-200));
    try {
      if (wanted === undefined ? isDisk : isNamed) yield { member, chunks: stream };
    } finally {
      await stream.return?.();
    }
  }
}

export function isNote({ name, size }: Member): boolean {
  return size === 0 || (size < MAX_NOTE_BYTES && NOTE_NAME.test(posix.basename(name)));
}

/** An extent of a split or a child vmdk looks like a whole raw disk. Only the descriptor beside it tells. */
function refuseParts(descriptor: string, wanted: string | undefined): void {
  if (!/^\s*createType\s*=/m.test(descriptor)) return;
  const extents = [...descriptor.matchAll(/^\s*(?:RW|RDONLY|NOACCESS)\s+\d+\s+\w+(?:\s+"(.*?)")?/gm)].map(
    ([, file]) => file,
  );
  const isMeant = wanted === undefined || extents.includes(posix.basename(wanted));
  if (isMeant && (extents.length > 1 || descriptor.includes('parentFileNameHint')))
    throw refersElsewhere('vmdk', 'its other extents, or its parent');
}

/** What `wanted` asks for within the file `name`, which it gives by its path or its last step. */
function restOf(wanted: string, name: string): string | undefined {
  const spelling = [name, posix.basename(name)].find((each) => `${wanted}/`.startsWith(`${each}/`));
  return spelling === undefined ? undefined : wanted.slice(spelling.length + 1);
}

/** A raw disk has no magic, but it is whole sectors. Any large file is a doubt, and in an image's /disk even a small one. */
function mayBeDisk({ name, size }: Member, head: Buffer, kind: Bundle['kind']): boolean {
  if (textOf(head) !== undefined) return size % SECTOR === 0 && size >= HEAD_BYTES;
  if (hasMagic(head) || detectCompression(head) || /\.(img|raw|iso)$/i.test(name)) return true;
  if (head.toString('latin1', 0, 4) === '\x7fELF') return false;
  return size % SECTOR === 0 || size >= (kind === 'image' ? HEAD_BYTES : MAX_NOTE_BYTES);
}
