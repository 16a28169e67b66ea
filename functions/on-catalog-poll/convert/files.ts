import { readdir, realpath, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import ignore from 'ignore';
import { BadCatalog, type Limits, sizeOf } from '../limits.ts';
import { readUtf8 } from './text.ts';

const IGNORE_FILE = '.indexignore';
const MATCHING = { ignorecase: false, allowRelativePaths: true };

export interface CatalogFile {
  /** The path within the catalog, for messages. */
  readonly name: string;
  readonly path: string;
  readonly size: number;
}

interface Rule {
  readonly ignores: boolean;
  matches(name: string): boolean;
}

/** The files that make up the catalog in `directory`, in the order in which they are served. */
export async function catalogFiles(directory: string, limits: Limits): Promise<CatalogFile[]> {
  const root = await realpath(directory);
  const names = await walk(root, limits);
  const rules = new Map<string, Rule[]>();
  for (const name of names.filter(isIgnoreFile)) {
    rules.set(name.slice(0, -IGNORE_FILE.length), await rulesIn(await locate(root, name), limits));
  }

  const files: CatalogFile[] = [];
  let bytes = 0;
  for (const name of names) {
    // A long run of ignored files must not hold up requests.
    await setImmediate();
    if (isIgnoreFile(name) || isIgnored(name, rules)) continue;
    const file = await locate(root, name);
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

async function locate(root: string, name: string): Promise<CatalogFile> {
  const path = await realpath(join(root, name)).catch(() => undefined);
  const stats = path?.startsWith(root + sep) ? await stat(path) : undefined;
  if (path === undefined || !stats?.isFile()) {
    throw new BadCatalog(`${name}: not a file, nor a link to a file inside the catalog; list it in ${IGNORE_FILE}`);
  }
  return { name, path, size: stats.size };
}

function isIgnoreFile(name: string): boolean {
  return name === IGNORE_FILE || name.endsWith(`/${IGNORE_FILE}`);
}

/** The last line that matches decides, in the nearest directory that has one. */
function isIgnored(name: string, rules: ReadonlyMap<string, readonly Rule[]>): boolean {
  const starts = [0, ...[...name.matchAll(/\//g)].map(({ index }) => index + 1)];
  for (const start of starts.reverse()) {
    const rule = rules.get(name.slice(0, start))?.findLast((each) => each.matches(name.slice(start)));
    if (rule) return rule.ignores;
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
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('#'))
    .map((line) => {
      const pattern = line.replace(/^!/, '').replace(/^[!#]/, '\\$&');
      const matcher = ignore(MATCHING).add(pattern);
      return {
        ignores: !line.startsWith('!'),
        // Through a copy, since a matcher remembers every name that it is asked about.
        matches: (name) => ignore(MATCHING).add(matcher).ignores(name),
      };
    });
}
