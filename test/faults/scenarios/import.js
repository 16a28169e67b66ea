import assert from 'node:assert/strict';
import { eventually } from '../../support/wait.js';
import { cdi, LATE, NO_BYTES } from '../kit.js';

const CLAIM = { PersistentVolumeClaim: 1, PersistentVolume: 1 };
const FILLED = { DataVolume: 1, ...CLAIM };
const IN_OWN_CLASS = { ...FILLED, StorageProfile: 1 };

const own = (kit) => ({ storageClassName: kit.namespace });
const saying = (key) => ({ annotations: { [key]: 'true' } });
const create = (kit, ...rest) => kit.cluster.create(kit.volume('disk', ...rest));
const createInOwnClass = (kit, metadata) => create(kit, kit.http(), own(kit), metadata);
const reaches = (kit, phase) => kit.until(kit.volume('disk'), ({ status }) => status?.phase === phase);
const isImported = (kit) => kit.hasSucceeded('disk');
const keepsUsersBytes = (kit) => kit.hasSucceeded('disk', kit.disks[1].bytes);
const addPlainClass = (kit, fields) => kit.addClass({ provisioner: kit.node.plainProvisioner, ...fields });
const reserve = (kit) =>
  kit.addStatic(kit.namespace, kit.disks[1].bytes, {
    ...own(kit),
    claimRef: { namespace: kit.namespace, name: 'disk' },
  });

/** A volume is named after the claim that it was provisioned for. */
const isFilled = (way) => async (kit) => {
  await isImported(kit);
  const { metadata, spec } = await kit.live(kit.claim('disk'));
  assert.equal(spec.volumeName === `pvc-${metadata.uid}` ? 'directly' : 'by a temporary claim', way);
};

async function beginEndlessImport(kit, ...rest) {
  kit.stage.hold(`/${kit.namespace}`);
  await create(kit, kit.http(), ...rest);
  await reaches(kit, 'ImportInProgress');
}

const letImportEnd = (kit) => kit.stage.release(`/${kit.namespace}`);

async function importAndWrite(kit) {
  await create(kit, { registry: { url: kit.disks[0].url } });
  await eventually(() => isImported(kit));
  await kit.node.write(kit.claim('disk'), kit.disks[1].bytes);
}

async function allowOneClaim(kit) {
  const quota = kit.ref('v1', 'ResourceQuota', 'one', { spec: { hard: { persistentvolumeclaims: '1' } } });
  await kit.until(await kit.cluster.create(quota), ({ status }) => status.used);
}

function plainImport(how) {
  return {
    prepare: (kit) => kit.cluster.create(kit.importSource()),
    given: (kit) => kit.cluster.create(kit.plainImport('disk', how)),
    async expect(kit) {
      assert.equal((await kit.live(kit.claim('disk'))).metadata.annotations[cdi('storage.pod.phase')], 'Succeeded');
      await kit.holds('disk');
    },
    leaves: CLAIM,
  };
}

function resumedAfterAdoption(prepare, way) {
  return {
    async prepare(kit) {
      await prepare(kit);
      await beginEndlessImport(kit, own(kit));
    },
    async given(kit) {
      await kit.orphan('disk');
      await eventually(() => kit.isGone(kit.volume('disk')));
      await createInOwnClass(kit, saying(cdi('allowClaimAdoption')));
      letImportEnd(kit);
    },
    expect: isFilled(way),
    leaves: IN_OWN_CLASS,
  };
}

export default {
  'fills a temporary claim, and hands its volume over': {
    isQuick: true,
    given: (kit) => create(kit, kit.http()),
    expect: isFilled('by a temporary claim'),
    leaves: FILLED,
  },

  'fills a PVC directly with no CSIDriver': {
    isQuick: true,
    prepare: addPlainClass,
    given: createInOwnClass,
    expect: isFilled('directly'),
    leaves: IN_OWN_CLASS,
  },

  'waits for a class, and makes a blank disk': {
    async given(kit) {
      await create(kit, { blank: {} }, { ...own(kit), accessModes: undefined });
      await eventually(() => kit.says(kit.volume('disk'), 'Ready', 'False/ErrClaimNotValid'));
      await kit.cluster.create(kit.storageClass());
    },
    expect: async (kit) => assert.ok((await kit.hasSucceeded('disk', NO_BYTES)) > 0),
    leaves: IN_OWN_CLASS,
  },

  'makes the disk on the node of its first consumer': {
    prepare: (kit) => kit.addClass(LATE),
    async given(kit) {
      await createInOwnClass(kit);
      await reaches(kit, 'PendingPopulation');
      await kit.addPod('disk', kit.node.otherName);
    },
    expect: (kit) => Promise.all([isImported(kit), kit.isRunning('disk')]),
    leaves: { ...IN_OWN_CLASS, Pod: 1 },
  },

  'needs no consumer if told to bind at once': {
    prepare: (kit) => kit.addClass(LATE),
    given: (kit) => createInOwnClass(kit, saying(cdi('storage.bind.immediate.requested'))),
    expect: isFilled('by a temporary claim'),
    leaves: IN_OWN_CLASS,
  },

  'fills directly where the quota has no room': {
    prepare: allowOneClaim,
    given: (kit) => create(kit, kit.http()),
    expect: isFilled('directly'),
    leaves: FILLED,
  },

  'makes the PVC again when a quota refuses its temporary claim': {
    async prepare(kit) {
      await kit.addClass(LATE);
      await createInOwnClass(kit);
      await reaches(kit, 'PendingPopulation');
      await allowOneClaim(kit);
    },
    given: (kit) => kit.place('disk'),
    expect: isFilled('directly'),
    leaves: IN_OWN_CLASS,
  },

  'fills a plain PVC by its annotations': plainImport('annotations'),
  'fills a plain PVC from its VolumeImportSource': plainImport('source'),

  'never imports again over what a VM has written': { given: importAndWrite, expect: keepsUsersBytes, leaves: FILLED },

  'keeps a disk whose PVC has lost its annotations': {
    prepare: importAndWrite,
    given: (kit) => kit.annotate(kit.claim('disk'), { [cdi('storage.pod.phase')]: null }),
    expect: keepsUsersBytes,
    leaves: FILLED,
  },

  'stops at a static PV that is not empty': {
    prepare: (kit) => Promise.all([kit.addClass(), reserve(kit)]),
    given: createInOwnClass,
    async expect(kit) {
      await kit.says(kit.volume('disk'), 'Ready', 'False/VolumeNotEmpty');
      await kit.holds('disk', kit.disks[1].bytes);
    },
    // The fill is not over, since an annotation may yet let it go on.
    leaves: { ...IN_OWN_CLASS, Job: 1, Pod: 1, 'kube-reflex.dev/import': 1 },
  },

  'overwrites a static PV when told to': {
    prepare: (kit) => Promise.all([kit.addClass(), reserve(kit)]),
    given: (kit) => createInOwnClass(kit, saying('kube-reflex.dev/overwrite')),
    expect: isImported,
    leaves: IN_OWN_CLASS,
  },

  'takes a reserved PV as filled': {
    prepare: (kit) => Promise.all([kit.addClass(), reserve(kit)]),
    given: (kit) => createInOwnClass(kit, saying(cdi('storage.checkStaticVolume'))),
    expect: keepsUsersBytes,
    leaves: IN_OWN_CLASS,
  },

  'takes a reserved PV that comes mid-import as filled': {
    async prepare(kit) {
      await kit.addClass();
      await beginEndlessImport(kit, own(kit), saying(cdi('storage.checkStaticVolume')));
    },
    given: reserve,
    expect: keepsUsersBytes,
    leaves: IN_OWN_CLASS,
  },

  'adopts a PVC': {
    prepare: (kit) => kit.addFilled('disk'),
    given: (kit) => create(kit, { blank: {} }, {}, saying(cdi('allowClaimAdoption'))),
    expect: isImported,
    leaves: FILLED,
  },

  'takes over a PVC that was populated for it': {
    prepare: (kit) => kit.addFilled('disk', {}, { annotations: { [cdi('storage.populatedFor')]: 'disk' } }),
    given: (kit) => create(kit, { blank: {} }),
    expect: isImported,
    leaves: FILLED,
  },

  'goes on with an adopted PVC that waits for its volume': resumedAfterAdoption(
    (kit) => kit.addClass(),
    'by a temporary claim',
  ),
  'goes on with an adopted PVC that is half filled': resumedAfterAdoption(addPlainClass, 'directly'),

  'leaves no volume under Retain of a DataVolume that is deleted mid-import': {
    async given(kit) {
      await kit.addClass({ reclaimPolicy: 'Retain' });
      await beginEndlessImport(kit, own(kit));
      await kit.cluster.delete(kit.volume('disk'));
    },
    expect: (kit) => kit.isGone(kit.claim('disk')),
    leaves: { StorageProfile: 1 },
  },

  'cleans up after a direct import that is deleted midway': {
    prepare: addPlainClass,
    async given(kit) {
      await beginEndlessImport(kit, own(kit));
      await kit.cluster.delete(kit.volume('disk'));
    },
    expect: (kit) => kit.isGone(kit.claim('disk')),
    leaves: { StorageProfile: 1 },
  },

  'starts over when the PVC is deleted mid-import': {
    prepare: beginEndlessImport,
    async given(kit) {
      await kit.cluster.delete(kit.claim('disk'));
      letImportEnd(kit);
    },
    expect: isImported,
    leaves: FILLED,
  },
};
