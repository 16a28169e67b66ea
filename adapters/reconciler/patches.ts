import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../kubernetes/objects.ts';
import { isObject, type JsonObject, memberOf } from '../runtime/json.ts';

/** What a JSON merge patch (RFC 7386) makes of `value`. */
export function merged(value: unknown, patch: unknown): unknown {
  if (!isObject(patch)) return patch;
  const members = new Map(Object.entries(isObject(value) ? value : {}));
  for (const [name, change] of Object.entries(patch)) {
    if (change === null) members.delete(name);
    else members.set(name, merged(members.get(name), change));
  }
  return Object.fromEntries(members);
}

/** Whether a merge patch would leave `value` as it is. The server drops a map that ends up empty, as of labels. */
export function changesNothing(value: unknown, patch: unknown): boolean {
  if (patch === null) return value === undefined || value === null;
  if (!isObject(patch)) return isDeepStrictEqual(value, patch);
  const changes = Object.entries(patch);
  if (!isObject(value) && (value !== undefined || changes.length === 0)) return false;
  return changes.every(([name, change]) => changesNothing(memberOf(value, name), change));
}

/** The merge patch that turns `before` into `after`. */
export function difference(before: unknown, after: unknown): unknown {
  if (!isObject(before) || !isObject(after)) return after ?? null;
  const changed = Object.keys({ ...before, ...after }).filter(
    (name) => !isDeepStrictEqual(memberOf(before, name), memberOf(after, name)),
  );
  return Object.fromEntries(changed.map((name) => [name, difference(memberOf(before, name), memberOf(after, name))]));
}

/** Whether an apply by `manager` would neither set a field of `live` nor give one up. */
export function isApplied(live: KubeObject, wanted: JsonObject, manager: string): boolean {
  const entries = (live.metadata.managedFields ?? []) as JsonObject[];
  const ours = entries.find((entry) => entry.manager === manager && entry.operation === 'Apply' && !entry.subresource);
  return contains(live, wanted) && stillWanted(ours?.fieldsV1, wanted);
}

function contains(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === wanted.length && wanted.every((item, at) => contains(items[at], item));
  }
  if (!isObject(wanted)) return live === wanted;
  return Object.entries(wanted).every(([name, member]) => contains(memberOf(live, name), member));
}

/** `owned` is a set in the FieldsV1 form: `f:name` is a field, and `k:{…}` the list item with those keys. */
function stillWanted(owned: unknown, wanted: unknown): boolean {
  return Object.entries(isObject(owned) ? owned : {}).every(([key, below]) => {
    const [form, rest] = [key.slice(0, 2), key.slice(2)];
    if (form !== 'f:' && form !== 'k:') return true;
    const items: unknown[] = Array.isArray(wanted) ? wanted : [];
    const member = form === 'k:' ? items.find((item) => contains(item, JSON.parse(rest))) : memberOf(wanted, rest);
    return member !== undefined && stillWanted(below, member);
  });
}
