/** The labels and annotations that CDI, SSP and HCO know by these names. */

/** The only link from an import or a DataSource to its cron. */
export const CRON_LABEL = 'cdi.kubevirt.io/dataImportCron';
/** Marks what goes when its cron does. */
export const CLEANUP_LABEL = 'cdi.kubevirt.io/dataImportCron.cleanup';

/** Early releases of CDI put it on each cron, and nothing else would take it off. */
export const CDI_FINALIZER = 'cdi.kubevirt.io/dataImportCronFinalizer';

export const NOTE = {
  desiredDigest: 'cdi.kubevirt.io/storage.import.sourceDesiredDigest',
  streamReference: 'cdi.kubevirt.io/storage.import.imageStreamDockerRef',
  lastPoll: 'cdi.kubevirt.io/storage.import.lastCronTime',
  nextPoll: 'cdi.kubevirt.io/storage.import.nextCronTime',
  storageClass: 'cdi.kubevirt.io/storage.import.storageClass',
  lastUse: 'cdi.kubevirt.io/storage.import.lastUseTime',
  sourceVolumeMode: 'cdi.kubevirt.io/storage.import.sourceVolumeMode',
  advisedRestoreSize: 'cdi.kubevirt.io/storage.import.advisedRestoreSize',
  preferReadWriteOnce: 'cdi.kubevirt.io/useReadWriteOnceForDataImportCron',
  snapshotClass: 'cdi.kubevirt.io/snapshotClassForDataImportCron',
} as const;

/** Annotations of our own, each described in docs/compatibility.md. */
export const RECORD = {
  poll: 'kube-reflex.dev/poll',
  lastImport: 'kube-reflex.dev/last-import',
  snapshotSource: 'kube-reflex.dev/snapshot-source',
  template: 'kube-reflex.dev/template',
} as const;
