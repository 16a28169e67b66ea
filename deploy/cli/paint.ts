import { styleText } from 'node:util';

export type Colour = 'green' | 'yellow' | 'red' | 'dim' | 'bold';

/** Colour is for a terminal only. */
export function paint(colour: Colour, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(colour, text) : text;
}

/** Tenants write parts of messages, and a terminal would obey their escape codes. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ');
}
