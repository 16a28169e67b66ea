import { readFileSync } from 'node:fs';

/** The commands in the block of docs/`page` that begins with "```sh `label`". */
export function commandsOf(page, label) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return new RegExp(`^\`\`\`sh ${label}\n([^]*?)^\`\`\``, 'm').exec(text)[1];
}
