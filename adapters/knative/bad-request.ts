import { UsageError } from '../runtime/errors.ts';

/** A request that is answered with a 4xx and this message. */
export class BadRequest extends UsageError {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}
