// The catalog benchmark's baselines. Prints the seconds that one thread takes to read and parse a directory.
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

function sorted(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(sorted);
  const copy = {};
  for (const key of Object.keys(value).sort()) copy[key] = sorted(value[key]);
  return copy;
}

const PARSERS = {
  'js-yaml, imported': async () => (await import('js-yaml')).loadAll,
  'js-yaml, required': () => createRequire(import.meta.url)('js-yaml').loadAll,
  'JSON.parse and sort': () => (text) => text.split('\n}\n').map((part) => part && sorted(JSON.parse(`${part}}`))),
};

const [name, directory] = process.argv.slice(2);
const parse = await PARSERS[name]();
const start = performance.now();
for (const file of readdirSync(directory)) parse(readFileSync(join(directory, file), 'utf8'));
console.log((performance.now() - start) / 1000);
