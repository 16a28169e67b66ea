import { runCleanups } from './cleanup.js';
import { stopSharedCluster } from './cluster.js';

export const mochaHooks = {
  afterEach: runCleanups,
  afterAll: stopSharedCluster,
};
