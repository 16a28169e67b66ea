import { retryable } from './errors.ts';
import { formatReference, parseReference, withoutDefaultPort, type ImageReference } from './reference.ts';

export interface Mirror {
  readonly location: string;
  readonly insecure?: boolean;
  readonly pulls: 'all' | 'digest-only' | 'tag-only';
}

/** A `[[registry]]` table of registries.conf. */
export interface RegistryRule {
  /** `HOST[:PORT][/PATH]` or `*.DOMAIN`. */
  readonly prefix: string;
  /** What replaces the prefix. By default it stays. */
  readonly location?: string;
  readonly insecure?: boolean;
  /** The registry itself is never contacted. Its mirrors are. */
  readonly blocked?: boolean;
  readonly mirrors: readonly Mirror[];
}

export interface Source {
  readonly reference: ImageReference;
  readonly insecure: boolean;
}

/**
 * Where to look for an image, in order: its mirrors, then its own registry. A reference with a tag and a digest uses
 * mirrors of either kind, so the mirror that resolved a tag can also serve what it resolved to.
 */
export function sourcesFor(reference: ImageReference, rules: readonly RegistryRule[]): Source[] {
  const text = withoutDefaultPort(formatReference(reference));
  const rule = ruleFor(text, rules);
  if (!rule) return [{ reference, insecure: false }];

  const rest = text.slice(matchLength(rule.prefix, text));
  const at = ({ location, insecure = false }: { location?: string; insecure?: boolean }): Source => ({
    reference: location ? relocated(location + rest, rule) : reference,
    insecure,
  });
  const serves = { all: true, 'digest-only': !!reference.digest, 'tag-only': !!reference.tag || !reference.digest };
  const sources = [...rule.mirrors.filter(({ pulls }) => serves[pulls]), ...(rule.blocked ? [] : [rule])].map(at);
  if (sources.length > 0) return sources;
  const kind = reference.digest ? 'digest' : 'tag';
  throw retryable('RegistryBlocked', `${rule.prefix} is blocked, and has no mirror for pulls by ${kind}`);
}

/** The most specific rule. Among equals, the last. */
export function ruleFor(text: string, rules: readonly RegistryRule[]): RegistryRule | undefined {
  const rank = ({ prefix }: RegistryRule): number => (prefix.startsWith('*') ? prefix.length - 1.5 : prefix.length);
  return rules
    .filter(({ prefix }) => matchLength(prefix, text) > 0)
    .sort((a, b) => rank(a) - rank(b))
    .at(-1);
}

/** How much of `text` the prefix stands for, or 0. */
export function matchLength(prefix: string, text: string): number {
  if (prefix.startsWith('*.')) {
    const [hostname = ''] = text.split(/[:/]/, 1);
    return hostname.endsWith(prefix.slice(1)) ? hostname.length : 0;
  }
  // After a bare host, a colon starts a port, and that is another registry.
  const boundary = prefix.includes('/') ? /^([/:@]|$)/ : /^(\/|$)/;
  return text.startsWith(prefix) && boundary.test(text.slice(prefix.length)) ? prefix.length : 0;
}

function relocated(text: string, rule: RegistryRule): ImageReference {
  try {
    // A location always starts with a host, even one with no dot, which a reference would take for a path.
    const [registry = '', ...path] = text.split('/');
    return { ...parseReference(`localhost/${path.join('/')}`), registry };
  } catch {
    throw retryable('InvalidConfig', `the rule for ${rule.prefix} leads to ${text}, which is not an image reference`);
  }
}
