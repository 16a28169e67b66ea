import { setImmediate } from 'node:timers/promises';
import { truncated } from './errors.ts';

/** A synchronous decoder that does a bounded amount of work in each call. */
export interface Stepper {
  readonly format: string;
  /** Takes what it can of `input`, which may be empty. The output is the caller's to keep. */
  step(input: Buffer): { consumed: number; output: Buffer };
  /** Says that the input has ended. False if it ended too soon. */
  finish(): boolean;
}

const TIME_SLICE_MS = 10;

export async function* decodeWith(stepper: Stepper, source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let sliceEnd = performance.now() + TIME_SLICE_MS;
  for await (let input of source) {
    for (;;) {
      const { consumed, output } = stepper.step(input);
      input = input.subarray(consumed);
      if (output.length > 0) yield output;
      else if (input.length === 0) break;
      // One small chunk can expand to gigabytes, which must not hold up probes and timers.
      if (performance.now() > sliceEnd) {
        await setImmediate();
        sliceEnd = performance.now() + TIME_SLICE_MS;
      }
    }
  }
  if (!stepper.finish()) throw truncated(stepper.format);
}
