import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { permanent, quoted, type RegistryError } from './errors.ts';
import type { Image } from './image.ts';
import { layerEntries, type LayerEntry } from './layer.ts';
import { Budget, type Limits } from './limits.ts';
import { checkStorable, imagePath, isWithin, lineageOf, stepsOf } from './paths.ts';
import { Tree, type Leaf } from './tree.ts';

interface UnpackOptions extends Partial<Limits> {
  /**
   * Told of each device, pipe, or link to anything but a file in the directory, by its path in `destination`, where it
   * becomes an empty file. Without this, such an entry refuses the image.
   */
  readonly onUnusable?: (name: string, error: RegistryError) => void;
}

/**
 * Writes what the image has below `directory` into `destination`, which must be absent or empty. It gets plain files
 * and directories only, and appears whole once every digest is verified, or not at all. Work in progress lies beside
 * it, as `<destination>.partial-*`. A directory that the image lacks gives no files.
 */
export async function unpackDirectory(
  image: Image,
  directory: string,
  destination: string,
  { onUnusable, ...limits }: UnpackOptions = {},
): Promise<{ files: number; bytes: number }> {
  const tree = new Tree(imagePath(directory), new Budget(limits));
  await mkdir(dirname(resolve(destination)), { recursive: true });
  const scratch = await mkdtemp(`${resolve(destination)}.partial-`);
  try {
    let count = 0;
    for (const layer of image.layers) {
      tree.startLayer();
      for await (const entry of layerEntries(layer, tree.budget)) await apply(entry, tree, join(scratch, `${count++}`));
    }
    const totals = await arrange(tree, join(scratch, 'result'), onUnusable);
    await rename(join(scratch, 'result'), destination);
    return totals;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function apply(entry: LayerEntry, tree: Tree, stored: string): Promise<void> {
  const { path, type } = entry;
  // What happens to a parent of the directory happens to the directory.
  if (!isWithin(path, tree.root) && !isWithin(tree.root, path)) return;
  checkStorable(path);
  switch (type) {
    case 'directory':
      tree.addDirectory(path);
      break;
    case 'opaque':
    case 'whiteout':
      // The directory that holds a marker is part of the marker's layer, so an opaque one is only emptied.
      tree.addDirectory(type === 'opaque' ? path : stepsOf(path).slice(0, -1).join('/'));
      tree.whiteOut(path);
      break;
    default:
      tree.add(path, await leafOf(entry, tree, stored));
  }
}

async function leafOf({ path, type, size, target, content }: LayerEntry, tree: Tree, stored: string): Promise<Leaf> {
  if (type === 'file') {
    tree.budget.spend('maxBytes', size);
    await writeFile(stored, content, { flag: 'wx' });
    return { kind: 'file', stored, size };
  }
  if (type === 'special') {
    return {
      kind: 'unusable',
      error: permanent('UnsupportedEntry', `${quoted(path)} is a device, pipe or sparse entry`),
    };
  }
  checkStorable(target);
  if (type === 'symlink') return { kind: 'symlink', target };
  const original = imagePath(target);
  if (!isWithin(original, tree.root)) return { kind: 'unusable', error: tree.leadsOutside(path) };
  const node = tree.find(stepsOf(original));
  if (node && node.kind !== 'directory') return node;
  throw permanent('UnsupportedEntry', `the hard link ${quoted(path)} points to no file`);
}

async function arrange(
  tree: Tree,
  result: string,
  onUnusable: UnpackOptions['onUnusable'],
): Promise<{ files: number; bytes: number }> {
  const obstacle = lineageOf(tree.root).find((path) => (tree.find(stepsOf(path))?.kind ?? 'directory') !== 'directory');
  if (obstacle) throw permanent('UnsupportedEntry', `${quoted(`/${obstacle}`)} is a file or link, not a directory`);

  await mkdir(result);
  const totals = { files: 0, bytes: 0 };
  const placed = new Map<string, string>();
  for (const { path, file } of tree.contents()) {
    const name = path.slice(tree.root.length).replace(/^\//, '');
    const to = join(result, name);
    if (!file) {
      await mkdir(to);
      continue;
    }
    totals.files++;
    if (file.kind === 'unusable') {
      if (!onUnusable) throw file.error;
      onUnusable(name, file.error);
      await writeFile(to, '');
      continue;
    }
    const twin = placed.get(file.stored);
    // Links count in full, or a few of them would multiply what the caller has to read.
    if (twin) tree.budget.spend('maxBytes', file.size);
    await (twin ? copyFile(twin, to) : rename(file.stored, to));
    placed.set(file.stored, to);
    totals.bytes += file.size;
  }
  return totals;
}
