import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { boolYaml11Tag, CORE_SCHEMA, loadAll, mergeTag, YAMLException } from 'js-yaml';
import { UserError } from '../../../adapters/runtime/errors.ts';
import { isObject, type JsonObject } from '../../../adapters/runtime/json.ts';
import type { Saved } from '../record.ts';
import { Definition } from '../views.ts';

const MAX_FILE_BYTES = 32 * 1024 * 1024;
const MAX_DEPTH = 200;
/** Far more than fit in an object that the API server takes. Aliases can multiply a small file past any size. */
const MAX_VALUES = 1_000_000;
const SCHEMA = CORE_SCHEMA.withTags(mergeTag, boolYaml11Tag);

/** The CRDs in a file, or in the YAML and JSON files below a folder. Other kinds are passed over. */
export function definitionsAt(path: string): Saved[] {
  const found = filesAt(path, new Set()).flatMap((file) => {
    if (statSync(file).size > MAX_FILE_BYTES)
      throw new UserError(`${file} is over the limit of ${MAX_FILE_BYTES / 2 ** 20} MiB`);
    return definitionsIn(readFileSync(file), file);
  });
  if (found.length === 0) throw new UserError(`${path} holds no CustomResourceDefinition`);
  return found;
}

function filesAt(path: string, visited: Set<string>): string[] {
  if (!statSync(path).isDirectory()) return [path];
  if (visited.has(realpathSync(path))) return [];
  visited.add(realpathSync(path));
  const entries = readdirSync(path).filter((name) => !name.startsWith('.'));
  return entries.sort().flatMap((name) => {
    const entry = join(path, name);
    const isWanted = /\.(ya?ml|json)$/i.test(name) || statSync(entry, { throwIfNoEntry: false })?.isDirectory();
    return isWanted ? filesAt(entry, visited) : [];
  });
}

function definitionsIn(bytes: Buffer, file: string): Saved[] {
  const objects = documentsIn(decode(bytes, file), file).filter(isObject);
  const items = (object: JsonObject): JsonObject[] =>
    Array.isArray(object.items) ? object.items.filter(isObject) : [object];
  return objects
    .flatMap(items)
    .filter(({ kind }) => kind === Definition.kind)
    .map((definition) => checked(definition, file));
}

/** PowerShell writes UTF-16. Files that were joined may have a byte order mark before each document. */
function decode(bytes: Buffer, file: string): string {
  const mark = bytes.toString('hex', 0, 2);
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/^\uFEFF/gm, '');
  } catch {
    throw new UserError(`${file} is not ${encoding.toUpperCase()} text: save it as UTF-8`);
  }
}

function documentsIn(text: string, file: string): unknown[] {
  try {
    // With `json`, a repeated key overrides the earlier one, as it does for kubectl.
    return loadAll(text, { schema: SCHEMA, json: true, maxDepth: MAX_DEPTH });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    throw new UserError(`${file}:${(error.mark?.line ?? 0) + 1}: invalid YAML: ${error.reason}`);
  }
}

function checked({ apiVersion, metadata, spec }: JsonObject, file: string): Saved {
  const { name, labels, annotations } = isObject(metadata) ? metadata : ({} as JsonObject);
  if (typeof name !== 'string' || name === '')
    throw new UserError(`${file}: a CustomResourceDefinition has no metadata.name`);
  const refusal = (problem: string): UserError => new UserError(`${file}: ${name} ${problem}`);
  if (apiVersion !== Definition.apiVersion) throw refusal(`must have apiVersion ${Definition.apiVersion}`);
  if (!isObject(spec)) throw refusal('has no spec');

  let values = 0;
  const count = (_key: string, value: unknown): unknown => {
    if (++values > MAX_VALUES) throw new RangeError();
    return value;
  };
  try {
    JSON.stringify([labels, annotations, spec], count);
  } catch {
    throw refusal(`has over ${MAX_VALUES} values once its aliases are expanded`);
  }
  return { metadata: { name, labels, annotations }, spec } as unknown as Saved;
}
