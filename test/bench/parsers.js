// The slowest that each parser can be made by repeating one piece, at two sizes up to the largest that can reach it.
import { PARSERS, swollen } from '../fuzz/parsers.js';

/** Keeps the run short. Growth between the two sizes tells what larger inputs would cost. */
const LARGEST = 128 * 1024;
const STEP = 8;

function slowest(parser, length) {
  let worst = { ms: 0 };
  for (const { piece, text } of swollen(parser, length)) {
    const began = process.cpuUsage();
    parser.read(text);
    const { user, system } = process.cpuUsage(began);
    if ((user + system) / 1000 > worst.ms) worst = { ms: (user + system) / 1000, piece };
  }
  return worst;
}

const rows = {};
for (const [name, parser] of Object.entries(PARSERS)) {
  const length = Math.min(parser.longest, LARGEST);
  const [small, large] = [slowest(parser, length / STEP), slowest(parser, length)];
  rows[name] = { length, ms: Math.round(large.ms), msAtAnEighth: Math.round(small.ms), piece: large.piece };
}
console.table(rows);
console.log(`Peak memory: ${Math.round(process.resourceUsage().maxRSS / 1024)} MiB`);
