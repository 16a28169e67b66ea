/**
 * Runs `work` for each call, one at a time. Calls that arrive during a run share the next one: the one under way may
 * have passed what they came about.
 */
export function mergedRuns<T>(work: () => Promise<T>): () => Promise<T> {
  let previous: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    if (next) return next;
    next = previous.then(() => {
      next = undefined;
      return work();
    });
    previous = next.catch(() => undefined);
    return next;
  };
}
