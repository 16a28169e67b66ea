import type { ReflexFunction } from '../adapters/reconciler/index.ts';
import { UserError } from '../adapters/runtime/errors.ts';

/** Loaded on demand, so that a process holds only the code that it runs. */
const BUILT_IN = new Map<string, () => Promise<{ default: ReflexFunction }>>([
  ['on-crd-deleted', () => import('../functions/on-crd-deleted/index.ts')],
  ['on-catalog-poll', () => import('../functions/on-catalog-poll/index.ts')],
  ['on-storage-available', () => import('../functions/on-storage-available/index.ts')],
  ['on-snapshot-ready', () => import('../functions/on-snapshot-ready/index.ts')],
  ['on-pvc-deleted', () => import('../functions/on-pvc-deleted/index.ts')],
]);

export const FUNCTION_NAMES: readonly string[] = [...BUILT_IN.keys()];

export async function loadFunction(name: string): Promise<ReflexFunction> {
  const load = BUILT_IN.get(name);
  if (!load) throw new UserError(`unknown function ${name}`);
  return (await load()).default;
}
