import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import ignore from 'ignore';
import { BadCatalog, type Limits, sizeOf } from '../limits.ts';
import { readUtf8 } from './text.ts';

const IGNORE_FILE = '.indexignore';
const TIME_SLICE_MS = 10;
const MATCHING = { ignorecase: false, allowRelativePaths: true };

export interface CatalogFile {
  /** The path within the catalog, for messages. */
  readonly name: string;
  readonly path: string;
  readonly size: number;
}

/** Why a file cannot be read, by its name. That matters only if the file is not ignored. */
export type Unusable = ReadonlyMap<string, Error>;

interface Rule {
  readonly ignores: boolean;
  matches(name: string): boolean;
}

/** The files that make up the catalog in `root`, which holds no links, in the order in which they are served. */
export async function catalogFiles(root: string, limits: Limits, unusable: Unusable): Promise<CatalogFile[]> {
  const names = await walk(root, limits);
  const rules = new Map<string, Rule[]>();
  for (const name of names.filter(isIgnoreFile)) {
    rules.set(name.slice(0, -IGNORE_FILE.length), await rulesIn(await locate(root, name, unusable), limits));
  }

  const files: CatalogFile[] = [];
  let bytes = 0;
  for (const name of names) {
    if (isIgnoreFile(name) || (await isIgnored(name, rules, limits))) continue;
    const file = await locate(root, name, unusable);
    bytes += file.size;
    if (bytes > limits.catalogBytes) throw new BadCatalog(`the catalog is larger than ${sizeOf(limits.catalogBytes)}`);
    files.push(file);
  }
  return files;
}

/** Every non-directory, depth first, with the names in a directory in byte order. */
async function walk(root: string, limits: Limits, folder = '', names: string[] = []): Promise<string[]> {
  const entries = await readdir(join(root, folder), { withFileTypes: true });
  entries.sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)));
  for (const entry of entries) {
    if (entry.isDirectory()) await walk(root, limits, `${folder}${entry.name}/`, names);
    else names.push(folder + entry.name);
    if (names.length > limits.files) throw new BadCatalog(`the catalog has more than ${limits.files} files`);
  }
  return names;
}

async function locate(root: string, name: string, unusable: Unusable): Promise<CatalogFile> {
  const fault = unusable.get(name);
  if (fault) throw new BadCatalog(`${fault.message}; remove it, or list it in ${IGNORE_FILE}`);
  const path = join(root, name);
  return { name, path, size: (await stat(path)).size };
}

function isIgnoreFile(name: string): boolean {
  return name === IGNORE_FILE || name.endsWith(`/${IGNORE_FILE}`);
}

/** The last line that matches decides, in the nearest directory that has one. */
async function isIgnored(name: string, rules: ReadonlyMap<string, readonly Rule[]>, limits: Limits): Promise<boolean> {
  const starts = [0, ...[...name.matchAll(/\//g)].map(({ index }) => index + 1)];
  let tested = 0;
  let sliceEnd = 0;
  for (const start of starts.reverse()) {
    for (const rule of rules.get(name.slice(0, start))?.toReversed() ?? []) {
      if (++tested > limits.ignorePatterns) {
        throw new BadCatalog(`${name}: more than ${limits.ignorePatterns} patterns of ${IGNORE_FILE} apply to it`);
      }
      // Neither a long run of ignored files nor one of slow patterns may hold up requests.
      if (performance.now() > sliceEnd) sliceEnd = await setImmediate().then(() => performance.now() + TIME_SLICE_MS);
      if (rule.matches(name.slice(start))) return rule.ignores;
    }
  }
  return false;
}

/** A matcher for each line, because unlike git a `!` here brings back a file whose directory is ignored. */
async function rulesIn(file: CatalogFile, limits: Limits): Promise<Rule[]> {
  if (file.size > limits.ignoreFileBytes) {
    throw new BadCatalog(`${file.name}: larger than ${sizeOf(limits.ignoreFileBytes)}`);
  }
  const chunks: Buffer[] = [];
  for await (const chunk of readUtf8(file)) chunks.push(chunk);
  return Buffer.concat(chunks)
    .toString()
    .split(/\r\n|\r|\n/)
    .map((line) => line.trim())
    .flatMap((line, at): Rule | [] => {
      if (line === '' || line.startsWith('#')) return [];
      if (line.split('**/').length - 1 > limits.globstars) {
        throw new BadCatalog(`${file.name}:${at + 1}: a pattern may have **/ at most ${limits.globstars} times`);
      }
      const pattern = line.replace(/^!/, '').replace(/^[!#]/, '\\$&');
      const matcher = ignore(MATCHING).add(pattern);
      return {
        ignores: !line.startsWith('!'),
        // Through a copy, since a matcher remembers every name that it is asked about.
        matches: (name) => ignore(MATCHING).add(matcher).ignores(name),
      };
    });
}
