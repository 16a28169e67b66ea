import type { ReflexFunction, View } from '../../adapters/reconciler/index.ts';
import { isSpelt } from '../../adapters/reconciler/spelling.ts';
import { fixedNamespace } from '../../adapters/reconciler/view.ts';
import { parseSubject, type TargetKey } from '../../adapters/reconciler/wire.ts';
import { UsageError } from '../../adapters/runtime/errors.ts';

export interface Namespaces {
  /** From `-n`. */
  readonly given?: string;
  /** That of the kubeconfig's context. */
  readonly usual: string;
  readonly system: string;
}

/** Reads `dv/fedora`, `dv fedora` or `DataVolume/vms/fedora`. */
export function targetOf(
  words: readonly string[],
  functions: readonly ReflexFunction[],
  namespaces: Namespaces,
): TargetKey {
  const spelt = parseSubject(words.join('/'));
  if (!spelt) throw new UsageError('name a target as for kubectl, such as dv/fedora -n vms');
  const views = functions.flatMap(({ reconcilers }) => reconcilers.map(({ target }) => target));
  const view = views.find((each) => isSpelt(each, spelt.kind));
  if (!view)
    throw new UsageError(
      `no function targets ${spelt.kind}; they target ${[...new Set(views.map(({ kind }) => kind))].join(', ')}`,
    );
  return { kind: view.kind, namespace: namespaceFor(view, spelt.namespace, namespaces), name: spelt.name };
}

function namespaceFor(view: View, spelt: string | undefined, { given, usual, system }: Namespaces): string | undefined {
  return view.scope === 'cluster' ? undefined : (spelt ?? given ?? fixedNamespace(view, system) ?? usual);
}
