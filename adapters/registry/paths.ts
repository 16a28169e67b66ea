import { posix } from 'node:path';
import { permanent, quoted } from './errors.ts';

const MAX_PATH_BYTES = 2048;
const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 128;

/** A path from the image's root, with no leading or trailing slash; the root is ''. One that leaves it is refused. */
export function imagePath(name: string): string {
  const path = posix.normalize(name.replace(/^\/+/, '')).replace(/^\.\/?$|\/$/, '');
  if (path === '..' || path.startsWith('../') || path.includes('\0')) {
    throw permanent('UnsafeEntry', `the path ${quoted(name)} points outside the image`);
  }
  return path;
}

/** Refuses a path that a file system might not take. */
export function checkStorable(path: string): void {
  const steps = path.split('/');
  const tooLong =
    Buffer.byteLength(path) > MAX_PATH_BYTES || steps.some((step) => Buffer.byteLength(step) > MAX_NAME_BYTES);
  if (tooLong || steps.length > MAX_DEPTH) {
    const limits = `${MAX_PATH_BYTES} bytes, ${MAX_NAME_BYTES} bytes a name and ${MAX_DEPTH} levels`;
    throw permanent('LimitExceeded', `the path ${quoted(path)} is past the limits of ${limits}`);
  }
}

/** Whether `path` is `directory` or lies below it. */
export function isWithin(path: string, directory: string): boolean {
  return directory === '' || path === directory || path.startsWith(`${directory}/`);
}

export function stepsOf(path: string): string[] {
  return path === '' ? [] : path.split('/');
}

/** `a/b/c` gives `a`, `a/b` and `a/b/c`. */
export function lineageOf(path: string): string[] {
  return stepsOf(path).map((_, index, steps) => steps.slice(0, index + 1).join('/'));
}
