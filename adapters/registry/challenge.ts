export interface Challenge {
  /** In lower case, as are the names of the parameters. */
  readonly scheme: string;
  readonly parameters: ReadonlyMap<string, string>;
}

const ITEM = /([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** Reads WWW-Authenticate, which may hold several challenges. */
export function parseChallenges(header: string): Challenge[] {
  const challenges: { scheme: string; parameters: Map<string, string> }[] = [];
  for (const [, name = '', inQuotes, bare] of header.matchAll(ITEM)) {
    const value = inQuotes?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.push({ scheme: name.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}

/** The challenge to answer: Bearer if offered, else Basic. */
export function chooseChallenge(header: string | undefined): Challenge | undefined {
  const offered = parseChallenges(header ?? '');
  return (
    offered.find(({ scheme, parameters }) => scheme === 'bearer' && parameters.has('realm')) ??
    offered.find(({ scheme }) => scheme === 'basic')
  );
}
