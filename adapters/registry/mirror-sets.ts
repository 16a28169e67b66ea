import { isObject } from '../runtime/json.ts';
import { matchLength, ruleFor, type Mirror, type RegistryRule } from './mirrors.ts';
import { checkedLocation, checkedPrefix } from './scopes.ts';

const LISTS = [
  ['imageDigestMirrors', 'digest-only'],
  ['repositoryDigestMirrors', 'digest-only'],
  ['imageTagMirrors', 'tag-only'],
] as const;

interface Entry {
  readonly prefix: string;
  readonly blocked: boolean;
  readonly mirrors: readonly Mirror[];
}

/**
 * Adds the mirrors of OpenShift's ImageDigestMirrorSet, ImageTagMirrorSet and ImageContentSourcePolicy objects to
 * `rules`. Sets that name the same source add up, in the order of their names.
 */
export function withMirrorSets(rules: readonly RegistryRule[], sets: readonly unknown[]): RegistryRule[] {
  const entries = sets
    .filter(isObject)
    .map(({ metadata, spec }) => ({ name: isObject(metadata) ? String(metadata.name) : '', spec }))
    .sort((a, b) => a.name.localeCompare(b.name, 'en'))
    .flatMap(({ name, spec }) => entriesOf(spec, `mirror set ${name}`));

  const added = [...new Set(entries.map(({ prefix }) => prefix))].map((prefix): RegistryRule => {
    const own = entries.filter((entry) => entry.prefix === prefix);
    const base = narrowed(ruleFor(prefix, rules), prefix);
    const mirrors = [...base.mirrors, ...own.flatMap((entry) => entry.mirrors)];
    return {
      ...base,
      blocked: base.blocked === true || own.some((entry) => entry.blocked),
      mirrors: mirrors.filter(
        (mirror, index) =>
          index === mirrors.findIndex((m) => m.location === mirror.location && m.pulls === mirror.pulls),
      ),
    };
  });
  return [...rules, ...added];
}

function entriesOf(spec: unknown, where: string): Entry[] {
  return LISTS.flatMap(([field, pulls]) =>
    listOf(isObject(spec) && spec[field])
      .filter(isObject)
      .filter(({ mirrors }) => listOf(mirrors).length > 0)
      .map(({ source, mirrors, mirrorSourcePolicy }) => ({
        prefix: checkedPrefix(source, where),
        blocked: mirrorSourcePolicy === 'NeverContactSource',
        mirrors: listOf(mirrors).map((mirror) => ({ location: checkedLocation(mirror, where), pulls })),
      })),
  );
}

/** What `rule` says of the narrower `prefix`, so that adding a mirror unblocks nothing and loses no other mirror. */
function narrowed(rule: RegistryRule | undefined, prefix: string): RegistryRule {
  if (!rule) return { prefix, mirrors: [] };
  const rest = prefix.slice(matchLength(rule.prefix, prefix));
  return {
    ...rule,
    prefix,
    ...(rule.location && { location: rule.location + rest }),
    mirrors: rule.mirrors.map((mirror) => ({ ...mirror, location: mirror.location + rest })),
  };
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
