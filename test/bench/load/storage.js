import assert from 'node:assert/strict';
import { CDI } from '../../support/cdi.js';
import { attend, startStage, times } from '../support/stage.js';
import { Audit } from './audit.js';
import { Mirror } from './mirror.js';
import { startStandIns } from './stand-ins.js';

export const STORAGE_FUNCTIONS = ['--functions', 'on-storage-available,on-snapshot-ready,on-pvc-deleted'];

/** A stage with Kubernetes' own controllers and CSI storage, on which the requests of what is launched are counted. */
export async function startStorage() {
  const audit = new Audit();
  const stage = await startStage({ withoutControllers: false, apiServerArgs: audit.apiServerArgs() });
  stage.kubeconfig = await audit.addAccount(stage.cluster);
  const volumes = await Mirror.of(stage.cluster, { apiVersion: CDI, resource: 'datavolumes' });
  return { stage, audit, mirrors: { volumes, ...(await startStandIns(stage.cluster)) } };
}

export async function startReflex(stage) {
  return attend(await stage.run(STORAGE_FUNCTIONS));
}

/** Makes DataVolumes at once. `seconds` end when all have succeeded, and `requests` once all is tidied up too. */
export async function fill({ stage, audit, mirrors }, { namespace, prefix, count, source }) {
  const { volumes, claims, pods, snapshots } = mirrors;
  const refs = Array.from({ length: count }, (_, n) => ({ namespace, name: `${prefix}-${n}` }));
  const mark = await audit.quiet();
  const [claimsBefore, podsBefore, began] = [claims.all.length, pods.all.length, performance.now()];
  await times(count, (n) => stage.addDataVolume(refs[n], source));
  for (const ref of refs) await volumes.when(ref, ({ status }) => status?.phase === 'Succeeded');
  const seconds = (performance.now() - began) / 1000;

  await pods.until((all) => all.length === podsBefore);
  await snapshots.until((all) => all.length === 0);
  await claims.until((all) => all.length === claimsBefore + count);
  await audit.quiet();
  for (const ref of refs) assert.equal(claims.get(ref).status.phase, 'Bound', ref.name);
  return { refs, seconds, requests: audit.since(mark) };
}
