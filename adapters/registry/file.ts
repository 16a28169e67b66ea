import { permanent, quoted } from './errors.ts';
import type { Image } from './image.ts';
import { layerEntries, type LayerEntry } from './layer.ts';
import { Budget, type Limits } from './limits.ts';
import { checkStorable, imagePath, isWithin, stepsOf } from './paths.ts';

export interface ImageFile {
  readonly path: string;
  readonly size: number;
  /**
   * Straight from the registry, with nothing kept on disk. It ends only once its layer's digest is verified. Read it to
   * the end or call `return`, which closes the download.
   */
  readonly content: AsyncIterableIterator<Buffer>;
}

// A symbolic link is passed over: it is at most a second name for the file.
const HAS_CONTENT = new Set<LayerEntry['type']>(['file', 'hardlink', 'special']);

/**
 * Opens the one file in `directory`, such as the disk in a containerDisk's /disk. Layers are read from the top, so a
 * file that a later layer replaces or deletes is never taken, and layers below the file's are not downloaded.
 */
export async function openFile(image: Image, directory: string, limits: Partial<Limits> = {}): Promise<ImageFile> {
  const root = imagePath(directory);
  const budget = new Budget(limits);
  const entries = visibleEntries(image, root, budget);
  const first = await entries.next();
  if (first.done) throw permanent('FileNotFound', `the image has no file in ${quoted(`/${root}`)}`);
  const { path, size, content } = first.value;
  // The caller judges the file's own size, by the room that it has.
  budget.spend('maxLayerBytes', -size);

  async function* read(): AsyncGenerator<Buffer, void> {
    try {
      yield* content;
      const second = await entries.next();
      if (!second.done) {
        throw permanent(
          'SeveralFiles',
          `the image has both ${quoted(path)} and ${quoted(second.value.path)}; keep one`,
        );
      }
    } finally {
      await entries.return();
    }
  }
  const chunks = read();
  const stream: AsyncIterableIterator<Buffer> = {
    [Symbol.asyncIterator]: () => stream,
    next: () => chunks.next(),
    return: () => entries.return().then(() => chunks.return()),
  };
  return { path, size, content: stream };
}

/** The files below `root` in the topmost layer that has any which higher layers leave in sight. */
async function* visibleEntries(image: Image, root: string, budget: Budget): AsyncGenerator<LayerEntry, void> {
  const hidden = new Set<string>();
  const isHidden = (path: string): boolean =>
    hidden.has('') || stepsOf(path).some((_, index, steps) => hidden.has(steps.slice(0, index + 1).join('/')));
  // A directory hides a lower file of its name, but not what lies below that name.
  const directories = new Set<string>();

  for (const layer of image.layers.toReversed()) {
    const hides: string[] = [];
    let found = false;
    for await (const entry of layerEntries(layer, budget)) {
      const { path, type } = entry;
      const inside = isWithin(path, root) && path !== root;
      if (!inside && !isWithin(root, path)) continue;
      checkStorable(path);
      budget.spend('maxFiles', 1);
      if (type === 'directory') directories.add(path);
      else hides.push(path);
      if (!inside || !HAS_CONTENT.has(type) || directories.has(path) || isHidden(path)) continue;
      if (type !== 'file')
        throw permanent('UnsupportedEntry', `${quoted(path)} is a hard link, device or sparse entry, not a plain file`);
      found = true;
      yield entry;
    }
    for (const path of hides) hidden.add(path);
    if (found || isHidden(root)) return;
  }
}
