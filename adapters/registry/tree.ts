import { permanent, quoted, type RegistryError } from './errors.ts';
import type { Budget } from './limits.ts';
import { isWithin, stepsOf } from './paths.ts';

export interface FileNode {
  readonly kind: 'file';
  /** Where its bytes are kept until every layer has been applied. */
  readonly stored: string;
  readonly size: number;
}

/** An error only if no later layer removes it. */
interface Unusable {
  readonly kind: 'unusable';
  readonly error: RegistryError;
}

export type Leaf = FileNode | Unusable | { readonly kind: 'symlink'; readonly target: string };

interface Directory {
  readonly kind: 'directory';
  readonly children: Map<string, Node>;
}

type Node = (Leaf | Directory) & { layer: number };

const MAX_LINK_HOPS = 40;

/**
 * An image's file system, as far as it concerns one directory. Layers are applied and links followed here in memory,
 * so nothing in an archive decides where on disk a byte is written.
 */
export class Tree {
  readonly #top: Directory & Node = { kind: 'directory', children: new Map(), layer: 0 };
  /** Directories that the current layer has already cleared of lower layers' entries. */
  readonly #pruned = new Set<Node>();
  #layer = 0;

  constructor(
    readonly root: string,
    readonly budget: Budget,
  ) {}

  startLayer(): void {
    this.#layer++;
    this.#pruned.clear();
  }

  addDirectory(path: string): void {
    this.#directoryAt(stepsOf(path));
  }

  add(path: string, leaf: Leaf): void {
    const steps = stepsOf(path);
    const name = steps.pop();
    if (name === undefined) throw permanent('UnsafeEntry', "an entry replaces the image's root");
    this.budget.spend('maxFiles', 1);
    this.#directoryAt(steps).children.set(name, { ...leaf, layer: this.#layer });
  }

  /** Removes what lower layers put at and below `path`. */
  whiteOut(path: string): void {
    const steps = stepsOf(path);
    const node = this.find(steps);
    if (node) this.#prune(node);
    if (node && node.layer < this.#layer) {
      const parent = this.find(steps.slice(0, -1));
      if (parent?.kind === 'directory') parent.children.delete(steps.at(-1) ?? '');
    }
  }

  /** Follows no links. */
  find(steps: readonly string[]): Node | undefined {
    return steps.reduce<Node | undefined>(
      (node, step) => (node?.kind === 'directory' ? node.children.get(step) : undefined),
      this.#top,
    );
  }

  /** What is below the root, parents first, with each link replaced by its file. A directory has no `file`. */
  *contents(path = this.root): Generator<{ path: string; file?: FileNode | Unusable }> {
    const directory = this.find(stepsOf(path));
    if (directory?.kind !== 'directory') return;
    for (const [name, node] of directory.children) {
      const child = path === '' ? name : `${path}/${name}`;
      yield { path: child, file: node.kind === 'directory' ? undefined : this.#fileAt(child) };
      yield* this.contents(child);
    }
  }

  #fileAt(path: string): FileNode | Unusable {
    const pending = stepsOf(path);
    let at: string[] = [];
    let hops = 0;
    for (let step = pending.shift(); step !== undefined && hops <= MAX_LINK_HOPS; step = pending.shift()) {
      at = step === '..' ? at.slice(0, -1) : [...at, step];
      const node = this.find(at);
      if (node?.kind !== 'symlink') continue;
      hops++;
      at = node.target.startsWith('/') ? [] : at.slice(0, -1);
      pending.unshift(...node.target.split('/').filter((next) => next !== '' && next !== '.'));
    }
    const badLink = (fault: string): Unusable => ({
      kind: 'unusable',
      error: permanent('UnsupportedEntry', `the link ${quoted(path)} ${fault}`),
    });
    if (hops > MAX_LINK_HOPS) return badLink('goes round in a loop');
    if (!isWithin(at.join('/'), this.root)) return { kind: 'unusable', error: this.leadsOutside(path) };
    const node = this.find(at);
    if (node?.kind === 'file' || node?.kind === 'unusable') return node;
    return badLink(`points to ${node ? 'a directory' : 'nothing'}`);
  }

  leadsOutside(path: string): RegistryError {
    return permanent('UnsafeEntry', `the link ${quoted(path)} points outside ${quoted(`/${this.root}`)}`);
  }

  #directoryAt(steps: readonly string[]): Directory {
    let directory = this.#top;
    for (const [index, step] of steps.entries()) {
      let next = directory.children.get(step);
      if (next?.kind !== 'directory') {
        if (next?.layer === this.#layer) {
          const link = quoted(steps.slice(0, index + 1).join('/'));
          throw permanent('UnsafeEntry', `a layer writes through ${link}, which is not a directory`);
        }
        this.budget.spend('maxFiles', 1);
        next = { kind: 'directory', children: new Map(), layer: this.#layer };
        directory.children.set(step, next);
      }
      next.layer = this.#layer;
      directory = next;
    }
    return directory;
  }

  #prune(node: Node): void {
    if (node.kind !== 'directory' || this.#pruned.has(node)) return;
    this.#pruned.add(node);
    for (const [name, child] of node.children) {
      if (child.layer < this.#layer) node.children.delete(name);
      else this.#prune(child);
    }
  }
}
