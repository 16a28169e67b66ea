// What the API server, a tenant and an operator feel under load. docs/performance.md has the method.
import { bodies } from './load/bodies.js';
import { clones } from './load/clones.js';
import { crons } from './load/crons.js';
import { crowd } from './load/crowd.js';
import { failover } from './load/failover.js';
import { fairness } from './load/fairness.js';
import { imports } from './load/imports.js';
import { lookalike, outage, ungranted } from './load/rest.js';
import { tabulate } from './support/table.js';

await tabulate({ imports, clones, crons, lookalike, ungranted, outage, fairness, failover, crowd, bodies });
