// Kubernetes' YAML (sigs.k8s.io/yaml) is neither 1.1 nor 1.2: `yes` is true and `010` is 8, but `1:30` and dates
// stay text. These tags make js-yaml give the same values.
import type { Schema } from 'js-yaml';
import { isObject, type JsonObject } from '../../../adapters/runtime/json.ts';
import yaml from '../../../adapters/runtime/js-yaml.cts';

const {
  boolYaml11Tag,
  defineMappingTag,
  defineScalarTag,
  defineSequenceTag,
  FAILSAFE_SCHEMA,
  mapTag,
  nullCoreTag,
  seqTag,
} = yaml;

const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
/** A bare `<<`, which merges if it turns out to be a key. */
const MERGE = Symbol('<<');

/** Anywhere but as a key, a bare `<<` is text. */
export const asValue = (node: unknown): unknown => (node === MERGE ? '<<' : node);

function toNumber(source: string): number | typeof yaml.NOT_RESOLVED {
  if (NOT_FINITE.test(source)) return /nan/i.test(source) ? NaN : Infinity;
  const plain = source.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  const magnitude = Number(digits?.replace(/^0(?=\d)/, '0o'));
  if (magnitude <= 2 ** 64) return sign === '-' ? 0 - magnitude : magnitude;
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : yaml.NOT_RESOLVED;
}

const identify = (): boolean => false;
const standard = (name: string): string => `tag:yaml.org,2002:${name}`;
const anyOtherTag = { tagName: '', matchByTagPrefix: true };
const sequence = defineSequenceTag<unknown[]>(seqTag.tagName, {
  create: () => [],
  identify,
  addItem: (list, item) => void list.push(asValue(item)),
});

const SCALARS = FAILSAFE_SCHEMA.withTags(
  nullCoreTag,
  boolYaml11Tag,
  defineScalarTag(standard('int'), { identify, resolve: toNumber }),
  defineScalarTag(standard('float'), {
    identify,
    implicit: true,
    implicitFirstChars: '+-.0123456789'.split(''),
    resolve: toNumber,
  }),
  defineScalarTag(standard('binary'), { identify, resolve: (source) => Buffer.from(source, 'base64').toString() }),
  defineScalarTag('merge', {
    identify,
    implicit: true,
    implicitFirstChars: ['<'],
    resolve: (source) => (source === '<<' ? MERGE : yaml.NOT_RESOLVED),
  }),
  defineScalarTag('', { identify, matchByTagPrefix: true, resolve: (source) => source }),
  sequence,
  { ...sequence, ...anyOtherTag },
);

const WITHOUT_MERGES = allowingMerges(0);

/** The schema for one document, in which `<<` may copy as many keys as the document has characters. */
export function kubernetesSchema(document: string): Schema {
  return document.includes('<<') ? allowingMerges(document.length) : WITHOUT_MERGES;
}

function allowingMerges(mergeableKeys: number): Schema {
  let left = mergeableKeys;
  const merge = (object: JsonObject, value: unknown): string => {
    // A merge overrides the keys above it, and in a list of merges the first wins.
    for (const source of Array.isArray(value) ? value.toReversed() : [value]) {
      if (!isObject(source)) return '<< takes a mapping or a list of mappings';
      const entries = Object.entries(source);
      left -= entries.length + 1;
      if (left < 0) return 'the document grows too large when its aliases are expanded';
      for (const [key, member] of entries) mapTag.addPair(object, key, member);
    }
    return '';
  };
  const mapping = defineMappingTag<JsonObject>(mapTag.tagName, {
    create: mapTag.create,
    has: mapTag.has,
    keys: mapTag.keys,
    get: mapTag.get,
    identify,
    addPair(object, key, value) {
      if (key === MERGE) return merge(object, value);
      return key === null ? 'a key is empty or null' : mapTag.addPair(object, key, asValue(value));
    },
  });
  return SCALARS.withTags(mapping, { ...mapping, ...anyOtherTag });
}
