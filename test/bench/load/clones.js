import assert from 'node:assert/strict';
import { counted, sized, times } from '../support/stage.js';
import { forEachOf } from './audit.js';
import { fill, startReflex, startStorage } from './storage.js';

const [FEW, MANY, CLAIMS, PODS] = [sized(20), sized(200), sized(5000), sized(200)];
/** Lost races differ from run to run by about this much. */
const SAME = 1.15;
const SCANNED = /^apiserver_(cache|storage)_list_fetched_objects_total.*persistentvolumeclaims/;

export async function* clones() {
  const storage = await startStorage();
  const { stage, mirrors } = storage;
  const namespace = await stage.addNamespace();
  await startReflex(stage);
  const [golden] = (await fill(storage, { namespace, prefix: 'golden', count: 1 })).refs;

  const clone = async (prefix, count) => {
    const before = await stage.sumOf(SCANNED);
    const { requests } = await fill(storage, { namespace, prefix, count, source: { pvc: golden } });
    const made = (name) => requests.filter((each) => each.resource === name && each.code === 201).length;
    assert.ok(made('volumesnapshots') > 0 && made('jobs') === 0, 'the clones were not made by snapshots');
    const scanned = ((await stage.sumOf(SCANNED)) - before) / count;
    const podLists = requests.filter(({ verb, resource }) => verb === 'list' && resource === 'pods');
    const pods = podLists.reduce((sum, { limit }) => sum + Math.min(limit, mirrors.pods.all.length), 0) / count;
    return { each: forEachOf(count, requests, `Clones, ${prefix}`), scanned, pods };
  };
  const alone = await clone('alone', FEW);
  yield { what: `${FEW} clones beside one PVC: for each`, ours: alone.each, unit: 'requests', most: 45 };

  // Each waits for a volume by name, which costs the provisioner and the PV binder nothing.
  const before = mirrors.claims.all.length;
  await times(CLAIMS, (n) => stage.addClaim({ namespace, name: `bystander-${n}` }, { volumeName: `none-${n}` }));
  await mirrors.claims.until((all) => all.length === before + CLAIMS);
  const what = `${MANY} clones beside ${counted(CLAIMS)} PVCs, against that`;
  const crowded = await clone('crowded', MANY);
  yield { what: `${what}: for each`, ours: crowded.each, baseline: alone.each, unit: 'requests', most: SAME };
  // One request can make the server walk them all.
  yield { what: `${what}: scanned for each`, ours: crowded.scanned, peer: alone.scanned, unit: 'PVCs' };

  const spec = { schedulerName: 'none', containers: [{ name: 'vm', image: 'example.com/vm' }] };
  await times(PODS, (n) =>
    stage.cluster.create({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace, name: `bystander-${n}` }, spec }),
  );
  await mirrors.pods.until((all) => all.length === PODS);
  const busy = await clone('busy', FEW);
  yield { what: `${FEW} clones beside ${PODS} pods: for each`, ours: busy.each, unit: 'requests', most: 45 };
  yield { what: `${FEW} clones beside ${PODS} pods: read for each`, ours: busy.pods, unit: 'pods' };
}
