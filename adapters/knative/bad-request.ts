import { UsageError } from '../runtime/errors.ts';

/** A request that is answered with this message and status. */
export class BadRequest extends UsageError {
  constructor(
    message: string,
    readonly status = 400,
    readonly retryAfterSeconds?: number,
  ) {
    super(message);
  }
}
