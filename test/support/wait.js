import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

export const PATIENCE_MS = Number(process.env.TEST_PATIENCE_MS ?? 40_000);

/** Resolves with what `check` returns once it neither throws nor returns false or null. */
export async function eventually(check, timeoutMs = PATIENCE_MS) {
  const deadline = Date.now() + timeoutMs;
  const unmet = new Error(`this never held: ${check}`);
  for (let pause = 5; ; pause = Math.min(pause * 1.5, 100)) {
    try {
      const value = await check();
      if (value === false || value === null) throw unmet;
      return value;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}

/** Resolves with what `look` returns once that is anything truthy. */
export function found(look, timeoutMs) {
  return eventually(
    Object.assign(async () => (await look()) || false, { toString: () => String(look) }),
    timeoutMs,
  );
}

/** Tests share one cluster, so each names its objects apart. */
export function unique(prefix) {
  return `${prefix}-${randomBytes(4).toString('hex')}`;
}
