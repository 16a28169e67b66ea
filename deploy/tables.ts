import { readFileSync } from 'node:fs';
import { readJson } from '../adapters/knative/cloudevents.ts';
import { type OpenedTable, openTable } from '../adapters/reconciler/table.ts';
import { codeOf, messageOf, UserError } from '../adapters/runtime/errors.ts';

/** Whether `--from` names a table of views, and not a module. */
export function isTable(path: string | undefined): path is `${string}.json` {
  return path?.toLowerCase().endsWith('.json') ?? false;
}

export function tableIn(file: string): OpenedTable {
  const named = (fault: string): string => `cannot use the table ${file}: ${fault}`;
  try {
    const { functions, faults } = openTable(readJson(readFileSync(file), 'it'));
    return { functions, faults: faults.map(named) };
  } catch (error) {
    // A file that cannot be opened is a slip in the command, not a damaged table.
    if (codeOf(error)) throw new UserError(named(messageOf(error)));
    return { functions: [], faults: [named(messageOf(error))] };
  }
}
