import assert from 'node:assert/strict';
import { cdi, MIB } from '../kit.js';

const HOLD = 'sandbox.kube-reflex.dev/hold';
const PAIR = { PersistentVolumeClaim: 2, PersistentVolume: 2 };
const CLONED = { ...PAIR, VolumeCloneSource: 1 };
const SNAPSHOT = { VolumeSnapshot: 1, VolumeSnapshotContent: 1 };
const SOURCE = { PersistentVolumeClaim: 1, PersistentVolume: 1 };

async function addSource(kit) {
  await kit.addFilled('source');
  await kit.cluster.create(kit.cloneSource());
}

async function addForeignSource(kit) {
  await kit.addOther();
  await kit.addFilled('source', {}, { namespace: kit.other });
}

async function addClass(kit, fields) {
  await kit.cluster.create(kit.storageClass(fields));
  await kit.until(kit.profile(), ({ status }) => status);
}

const addPlainClass = (kit) => addClass(kit, { provisioner: kit.node.plainProvisioner });
const addTarget = (kit, strategy, spec) =>
  kit.cluster.create(kit.target('clone', { [cdi('cloneType')]: strategy }, spec));
const addVolume = (kit, source, storage) => kit.cluster.create(kit.volume('clone', source, storage));
const foreign = (kit) => ({ pvc: { namespace: kit.other, name: 'source' } });

async function isForeignClone(kit) {
  await kit.hasSucceeded('clone');
  await kit.holds('source', undefined, { namespace: kit.other });
}

/** As soon as it has a temporary claim, or has finished with one. */
async function deleteMidway(kit, target) {
  const early = [undefined, 'Pending', 'Snapshot', 'CloneScheduled', 'SnapshotForSmartCloneInProgress'];
  const phaseOf = ({ kind, metadata, status }) =>
    kind === 'DataVolume' ? status?.phase : metadata.annotations?.[cdi('clonePhase')];
  await kit.until(target, (live) => !early.includes(phaseOf(live)));
  await kit.cluster.delete(target);
}

function byStrategy(strategy, isQuick) {
  return {
    isQuick,
    prepare: addSource,
    given: (kit) => addTarget(kit, strategy),
    async expect(kit) {
      await kit.isCloned('clone', strategy);
      await kit.holds('source');
    },
    leaves: CLONED,
  };
}

export default {
  'clones by a temporary snapshot': byStrategy('snapshot', true),
  'clones by the CSI driver': byStrategy('csi-clone'),
  'clones by a copy': byStrategy('copy'),

  'restores a snapshot once it is ready': {
    async prepare(kit) {
      await kit.addFilled('source');
      await kit.cluster.create(kit.snapshot('source', 'source', { annotations: { [HOLD]: 'true' } }));
      await kit.cluster.create(kit.cloneSource('VolumeSnapshot'));
    },
    async given(kit) {
      await kit.until(await addTarget(kit), ({ metadata }) => metadata.annotations?.[cdi('clonePhase')]);
      await kit.annotate(kit.snapshot('source'), { [HOLD]: null });
    },
    expect: (kit) => kit.isCloned('clone', 'snapshot'),
    leaves: { ...CLONED, ...SNAPSHOT },
  },

  'grows a clone and its disk': {
    prepare: addSource,
    given: (kit) => addTarget(kit, undefined, { storage: '12Mi' }),
    expect: async (kit) => assert.equal(await kit.isCloned('clone', 'snapshot'), 11 * MIB),
    leaves: CLONED,
  },

  'waits for the first consumer': {
    async prepare(kit) {
      await Promise.all([addSource(kit), addClass(kit, { volumeBindingMode: 'WaitForFirstConsumer' })]);
    },
    async given(kit) {
      const target = await addTarget(kit, undefined, { storageClassName: kit.namespace });
      await kit.until(target, ({ metadata }) => metadata.annotations?.[cdi('clonePhase')] === 'Pending');
      await kit.addPod('clone');
    },
    expect: (kit) => kit.isCloned('clone', 'snapshot'),
    leaves: { ...CLONED, StorageProfile: 1, Pod: 1 },
  },

  'clones a DataVolume across namespaces': {
    isQuick: true,
    prepare: addForeignSource,
    given: (kit) => addVolume(kit, foreign(kit)),
    expect: isForeignClone,
    leaves: { ...PAIR, DataVolume: 1 },
  },

  'copies across namespaces with no CSIDriver': {
    prepare: (kit) => Promise.all([addForeignSource(kit), addPlainClass(kit)]),
    given: (kit) => addVolume(kit, foreign(kit), { storageClassName: kit.namespace }),
    expect: isForeignClone,
    leaves: { ...PAIR, DataVolume: 1, StorageProfile: 1 },
  },

  'copies a snapshot by way of a restored claim': {
    async prepare(kit) {
      await Promise.all([kit.addFilled('source'), addPlainClass(kit)]);
      await kit.until(await kit.cluster.create(kit.snapshot('source', 'source')), ({ status }) => status?.readyToUse);
    },
    given: (kit) =>
      addVolume(kit, { snapshot: { namespace: kit.namespace, name: 'source' } }, { storageClassName: kit.namespace }),
    expect: (kit) => kit.hasSucceeded('clone'),
    leaves: { ...PAIR, ...SNAPSHOT, DataVolume: 1, StorageProfile: 1 },
  },

  'cleans up after a PVC that is deleted midway': {
    prepare: addSource,
    given: async (kit) => deleteMidway(kit, await addTarget(kit, 'copy')),
    expect: (kit) => kit.holds('source'),
    leaves: { ...SOURCE, VolumeCloneSource: 1 },
  },

  "cleans up the source's namespace after a DataVolume that is deleted midway": {
    prepare: addForeignSource,
    given: async (kit) => deleteMidway(kit, await addVolume(kit, foreign(kit))),
    expect: (kit) => kit.holds('source', undefined, { namespace: kit.other }),
    leaves: SOURCE,
  },

  'cleans up after a copy with no CSIDriver that is deleted midway': {
    prepare: (kit) => Promise.all([addForeignSource(kit), addPlainClass(kit)]),
    given: async (kit) => deleteMidway(kit, await addVolume(kit, foreign(kit), { storageClassName: kit.namespace })),
    expect: (kit) => kit.holds('source', undefined, { namespace: kit.other }),
    leaves: { ...SOURCE, StorageProfile: 1 },
  },
};
