import { runCleanups } from './cleanup.js';
import { stopSharedCluster } from './cluster.js';
import { beginAudit, reportUnusedPermissions } from './permissions.js';

export const mochaHooks = {
  afterEach: runCleanups,
  afterAll: stopSharedCluster,
};

export const mochaGlobalSetup = beginAudit;
export const mochaGlobalTeardown = reportUnusedPermissions;
