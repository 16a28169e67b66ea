/** A failure that the user can put right. The command line prints its message alone, with no stack. */
export class UserError extends Error {}

/** What was asked makes no sense, whatever the state of the cluster. */
export class UsageError extends UserError {}

export function messageOf(error: unknown): string {
  // A connection tried over both IPv4 and IPv6 fails with an AggregateError that has no message of its own.
  if (error instanceof AggregateError && error.message === '') return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
