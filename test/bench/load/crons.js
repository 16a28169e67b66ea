import assert from 'node:assert/strict';
import { CDI, conditionOf } from '../../support/cdi.js';
import { sized, times } from '../support/stage.js';
import { forEachOf } from './audit.js';
import { Mirror } from './mirror.js';
import { fill, startReflex, startStorage } from './storage.js';

const [FEW, MANY] = [sized(20), sized(200)];
/** Lost races differ from run to run by about this much. */
const SAME = 1.15;
const SCANNED =
  /^apiserver_(cache|storage)_list_fetched_objects_total.*(persistentvolumeclaims|data\w+s|volumesnapshots)/;
const TICK = { 'ce-specversion': '1.0', 'ce-id': '1', 'ce-source': '/ping', 'ce-type': 'dev.knative.sources.ping' };

export function cronOf(metadata, source, schedule) {
  const storage = {
    storageClassName: 'bench',
    accessModes: ['ReadWriteOnce'],
    volumeMode: 'Filesystem',
    resources: { requests: { storage: '1Gi' } },
  };
  const spec = { schedule, managedDataSource: metadata.name, template: { spec: { source, storage } } };
  return { apiVersion: CDI, kind: 'DataImportCron', metadata, spec };
}

export async function* crons() {
  const storage = await startStorage();
  const { stage, audit } = storage;
  const controller = await startReflex(stage);
  const mirror = await Mirror.of(stage.cluster, { apiVersion: CDI, resource: 'dataimportcrons' });

  /** In a namespace of their own, where each clones one PVC. */
  const add = async (count) => {
    const namespace = await stage.addNamespace();
    const [golden] = (await fill(storage, { namespace, prefix: 'golden', count: 1 })).refs;
    const [mark, before] = [audit.mark(), await stage.sumOf(SCANNED)];
    const made = await times(count, (n) =>
      stage.cluster.create(cronOf({ namespace, name: `os-${n}` }, { pvc: golden }, '@yearly')),
    );
    for (const { metadata } of made)
      await mirror.when(metadata, (cron) => conditionOf(cron, 'UpToDate')?.status === 'True');
    await audit.quiet();
    const scanned = ((await stage.sumOf(SCANNED)) - before) / count;
    return { each: forEachOf(count, audit.since(mark), `${count} crons`), scanned };
  };
  const [few, many] = [await add(FEW), await add(MANY)];
  const what = `${MANY} crons in a namespace, against ${FEW}`;
  yield { what: `${what}: for each`, ours: many.each, baseline: few.each, unit: 'requests', most: SAME };
  yield { what: `${what}: scanned for each`, ours: many.scanned, peer: few.scanned, unit: 'objects' };

  const mark = audit.mark();
  assert.ok((await fetch(`${controller.url}/on-pvc-deleted`, { method: 'POST', headers: TICK })).ok);
  await audit.quiet();
  const ours = forEachOf(1, audit.since(mark), 'A tick');
  yield { what: `A tick on ${FEW + MANY} crons, none of them due`, ours, unit: 'requests' };
}
