import { UserError } from '../runtime/errors.ts';
import yaml from '../runtime/js-yaml.cts';

const MAX_DEPTH = 200;

/** The documents of a YAML or JSON file, read as kubectl would. No error quotes the file, which may hold credentials. */
export function documentsIn(bytes: Buffer, file: string): unknown[] {
  const text = decode(bytes, file);
  // jq writes one object after another.
  const separated = /^\s*\{/.test(text) ? text.replace(/(\}\s*\n)\{/g, '$1--- {') : text;
  const schema = yaml.CORE_SCHEMA.withTags(yaml.mergeTag, yaml.boolYaml11Tag);
  try {
    // With `json`, a repeated key overrides the earlier one.
    return yaml.loadAll(separated, { schema, json: true, maxDepth: MAX_DEPTH });
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    throw new UserError(`${file}:${(error.mark?.line ?? 0) + 1}: invalid YAML: ${error.reason}`);
  }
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
