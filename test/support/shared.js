import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** The path of upstream material kept beside the checkout. Where it is absent, the mocha `test` skips and says so. */
export function sharedPath(test, path) {
  const absolute = fileURLToPath(new URL(`../../../shared/${path}`, import.meta.url));
  if (existsSync(absolute)) return absolute;
  console.log(`      skipped: ../shared/${path} is not here`);
  return test.skip();
}
