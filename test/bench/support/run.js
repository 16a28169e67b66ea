// npm run bench [-- NAME[:CASE,...] ...]. Each test/bench/NAME.js is a program that prints its figures, and gets
// its cases as arguments. They run one after another, so that none is timed against another.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { fileURLToPath } from 'node:url';

const folder = new URL('..', import.meta.url);
const known = readdirSync(folder).flatMap((file) => /^(.+)\.js$/.exec(file)?.[1] ?? []);
const wanted = (process.argv.length > 2 ? process.argv.slice(2) : known).map((argument) => argument.split(/[:,]/));
const unknown = wanted.find(([name]) => !known.includes(name));
if (unknown) {
  console.error(`There is no benchmark ${unknown[0]}. There are: ${known.join(', ')}`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
for (const [name, ...cases] of wanted) {
  console.log(`\n# ${name} (load average ${loadavg()[0].toFixed(1)})`);
  const program = fileURLToPath(new URL(`${name}.js`, folder));
  const { status, signal } = spawnSync(process.execPath, ['--import', 'tsx', program, ...cases], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
  if (signal) break;
}
