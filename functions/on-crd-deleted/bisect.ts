/**
 * The first number in (`below`, `upTo`] at which `holds`, given that it holds at `upTo` and never stops holding.
 * A right guess ends the search in two questions, and a wrong one cannot change the answer.
 */
export async function bisect(
  holds: (at: bigint) => Promise<boolean>,
  below: bigint,
  upTo: bigint,
  guesses: readonly bigint[] = [],
): Promise<bigint> {
  const planned = guesses.flatMap((guess) => [guess, guess - 1n]);
  while (upTo - below > 1n) {
    const probe = planned.shift() ?? (below + upTo) / 2n;
    if (probe <= below || probe >= upTo) continue;
    if (await holds(probe)) upTo = probe;
    else below = probe;
  }
  return upTo;
}
