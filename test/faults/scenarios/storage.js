import assert from 'node:assert/strict';
import { CDI } from '../../support/cdi.js';
import { eventually } from '../../support/wait.js';
import { cdi } from '../kit.js';

const CONFIG = { apiVersion: CDI, kind: 'CDIConfig', metadata: { name: 'config' } };
const FILLED = { DataVolume: 1, PersistentVolumeClaim: 1, PersistentVolume: 1 };
const NO_BYTES = Buffer.alloc(0);

const http = (kit) => ({ http: { url: `${kit.stage.web.url}/${kit.namespace}` } });
const create = (kit, ...rest) => kit.cluster.create(kit.volume('disk', ...rest));
const isImported = (kit) => kit.hasSucceeded('disk');

async function beginEndlessImport(kit) {
  kit.stage.heldPaths.add(`/${kit.namespace}`);
  await kit.until(await create(kit, http(kit)), ({ status }) => status?.phase === 'ImportInProgress');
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

  'waits for a class, and makes a blank disk': {
    async given(kit) {
      await create(kit, { blank: {} }, { storageClassName: kit.namespace, accessModes: undefined });
      await eventually(() => kit.says(kit.volume('disk'), 'Ready', 'False/ErrClaimNotValid'));
      await kit.cluster.create(kit.storageClass());
    },
    expect: async (kit) => assert.ok((await kit.hasSucceeded('disk', NO_BYTES)) > 0),
    leaves: { ...FILLED, StorageProfile: 1 },
  },

  'imports over HTTP': { isQuick: true, given: (kit) => create(kit, http(kit)), expect: isImported, leaves: FILLED },

  'imports from a registry, and never again over what a VM has written': {
    async given(kit) {
      await create(kit, { registry: { url: kit.disks[0].url } });
      await eventually(() => isImported(kit));
      await kit.node.write(kit.claim('disk'), kit.disks[1].bytes);
    },
    expect: (kit) => kit.hasSucceeded('disk', kit.disks[1].bytes),
    leaves: FILLED,
  },

  'adopts a PVC': {
    isQuick: true,
    prepare: (kit) => kit.addFilled('disk'),
    given: (kit) => create(kit, { blank: {} }, {}, { annotations: { [cdi('allowClaimAdoption')]: 'true' } }),
    expect: isImported,
    leaves: FILLED,
  },

  'takes over a PVC that was populated for it': {
    prepare: (kit) => kit.addFilled('disk', {}, { annotations: { [cdi('storage.populatedFor')]: 'disk' } }),
    given: (kit) => create(kit, { blank: {} }),
    expect: isImported,
    leaves: FILLED,
  },

  'takes a reserved PV as filled': {
    async prepare(kit) {
      const { namespace, node } = kit;
      const { accessModes, storageClassName } = kit.storage();
      const spec = {
        ...{ accessModes, storageClassName, capacity: { storage: '8Mi' }, persistentVolumeReclaimPolicy: 'Delete' },
        csi: { driver: node.driver, volumeHandle: namespace },
        claimRef: { namespace, name: 'disk' },
      };
      const metadata = { name: namespace, annotations: { 'pv.kubernetes.io/provisioned-by': node.driver } };
      const volume = await kit.cluster.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata, spec });
      kit.fill(namespace);
      await kit.until(volume, ({ status }) => status.phase === 'Available');
    },
    given: (kit) => create(kit, { blank: {} }, {}, { annotations: { [cdi('storage.checkStaticVolume')]: 'true' } }),
    expect: isImported,
    leaves: FILLED,
  },

  'cleans up after a DataVolume that is deleted mid-import': {
    async given(kit) {
      await beginEndlessImport(kit);
      await kit.cluster.delete(kit.volume('disk'));
    },
    expect: (kit) => kit.isGone(kit.claim('disk')),
    leaves: {},
  },

  'starts over when the PVC is deleted mid-import': {
    prepare: beginEndlessImport,
    async given(kit) {
      await kit.cluster.delete(kit.claim('disk'));
      kit.stage.heldPaths.delete(`/${kit.namespace}`);
    },
    expect: isImported,
    leaves: FILLED,
  },
};
