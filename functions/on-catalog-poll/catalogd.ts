import { rival } from '../../adapters/reconciler/rival.ts';

export const { views: CATALOGD_VIEWS, running: runningCatalogd } = rival({
  deployment: 'catalogd-controller-manager',
  namespaces: ['olmv1-system', 'openshift-catalogd'],
  webhook: 'catalogd-mutating-webhook-configuration',
});
