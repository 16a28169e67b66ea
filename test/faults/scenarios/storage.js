import assert from 'node:assert/strict';
import { webhooksName } from '../../../adapters/knative/frontend.ts';
import { API_SERVICE, CDI, cdiDeployment } from '../../support/cdi.js';
import { eventually } from '../../support/wait.js';
import { cdi } from '../kit.js';

const CONFIG = { apiVersion: CDI, kind: 'CDIConfig', metadata: { name: 'config' } };
const INSTALLATION = { apiVersion: CDI, kind: 'CDI', metadata: { name: 'cdi' } };

/** With no rules, so that the API server never calls the frontend, which does not run here. */
function webhooksOf({ stage: { systemNamespace: namespace } }) {
  const clientConfig = { caBundle: btoa('a certificate'), service: { namespace, name: 'frontend', port: 443 } };
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: webhooksName(namespace), labels: { 'app.kubernetes.io/name': 'kube-reflex' } },
    webhooks: [{ name: 'none.kube-reflex.dev', clientConfig, admissionReviewVersions: ['v1'], sideEffects: 'None' }],
  };
}

export default {
  'keeps a profile for a class, and removes it with the class': {
    isQuick: true,
    async given(kit) {
      await kit.cluster.create(kit.storageClass());
      await kit.until(kit.profile(), ({ status }) => status?.cloneStrategy === 'snapshot');
      await kit.cluster.delete(kit.storageClass());
    },
    expect: (kit) => kit.isGone(kit.profile()),
    leaves: {},
  },

  'completes a profile that came before its class': {
    async given(kit) {
      await kit.cluster.create(kit.profile({ cloneStrategy: 'copy' }));
      await kit.cluster.create(kit.storageClass({ provisioner: 'ebs.csi.aws.com', parameters: { type: 'io1' } }));
    },
    async expect(kit) {
      const { metadata, status } = await kit.says(kit.profile(), 'Recognized', 'True/RecognizedProvisioner');
      assert.deepEqual([metadata.annotations?.[cdi('minimumSupportedPvcSize')], status.cloneStrategy], ['4Gi', 'copy']);
    },
    leaves: { StorageProfile: 1 },
  },

  'makes the CDIConfig again, and keeps its status': {
    isAlone: true,
    async given(kit) {
      const { uid } = (await kit.until(CONFIG)).metadata;
      await kit.cluster.delete(CONFIG);
      await kit.until(CONFIG, ({ metadata }) => metadata.uid !== uid);
      await kit.cluster.patch(CONFIG, { spec: { filesystemOverhead: { global: '0.060' } } });
    },
    async expect(kit) {
      const { spec, status } = await kit.live(CONFIG);
      assert.deepEqual([spec.featureGates, status.filesystemOverhead.global], [['HonorWaitForFirstConsumer'], '0.060']);
    },
  },

  'gives the CDI object a status': {
    isAlone: true,
    async given(kit) {
      await kit.cluster.create({ ...INSTALLATION, spec: {} });
      await kit.until(INSTALLATION, ({ status }) => status?.phase === 'Deployed');
      await kit.cluster.delete(INSTALLATION);
    },
    expect: (kit) => kit.isGone(INSTALLATION),
  },

  'registers the APIService of uploads, and leaves it to CDI when that starts': {
    isAlone: true,
    prepare: (kit) => kit.cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'cdi' } }),
    async given(kit) {
      await kit.cluster.create(webhooksOf(kit));
      await kit.until(API_SERVICE, ({ spec }) => spec.service.name === 'frontend');
      await kit.cluster.create(cdiDeployment('cdi'));
      await eventually(() => kit.isGone(API_SERVICE));
      await kit.cluster.deleteAndWait(webhooksOf(kit));
      await kit.cluster.deleteAndWait(cdiDeployment('cdi'));
    },
    expect: (kit) => kit.isGone(API_SERVICE),
  },
};
