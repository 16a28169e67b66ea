import type { Reconciler, ReflexFunction } from './function.ts';
import { asStored } from '../runtime/json.ts';
import type { View } from './view.ts';

/** All that the event source knows of a function. It is JSON, so the same view may appear twice: names tell. */
export interface TableEntry {
  readonly name: string;
  readonly deadlineSeconds: number;
  readonly views: readonly View[];
  readonly reconcilers: readonly Pick<Reconciler, 'target' | 'namedBy'>[];
}

export function tableEntryOf({ name, deadlineSeconds, views, reconcilers }: ReflexFunction): TableEntry {
  return asStored({
    name,
    deadlineSeconds,
    views,
    reconcilers: reconcilers.map(({ target, namedBy }) => ({ target, namedBy })),
  });
}
