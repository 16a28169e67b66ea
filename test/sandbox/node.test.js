import assert from 'node:assert/strict';
import { importContainer, parseResult } from '../../adapters/volumes/import-contract.ts';
import { sharedCluster } from '../support/cluster.js';
import { startNode } from '../support/node.js';
import { found, unique } from '../support/wait.js';

describe('the stand-in node', () => {
  let cluster, node, namespace;
  before(async () => {
    cluster = await sharedCluster();
    node = await startNode(cluster, { snapshots: true });
    namespace = await cluster.namespace('node');
  });
  after(() => node?.stop());
  it('runs an import Job', async () => {
    const storageClassName = await node.addClass({ volumeBindingMode: 'WaitForFirstConsumer' });
    const claim = await cluster.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { namespace, name: unique('claim') },
      spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '4Mi' } } },
    });
    const request = {
      source: { kind: 'blank' },
      contentType: 'kubevirt',
      volumeMode: 'Filesystem',
      sizeBytes: 4 * 2 ** 20,
      filesystemOverhead: 0,
    };
    const container = {
      name: 'job',
      image: node.image,
      command: ['node', '/app/job.js', 'import'],
      ...importContainer(request),
    };
    const spec = {
      restartPolicy: 'Never',
      containers: [container],
      volumes: [{ name: 'volume', persistentVolumeClaim: { claimName: claim.metadata.name } }],
    };
    const job = await cluster.create({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace, name: 'import' },
      spec: { template: { spec } },
    });
    await found(async () => (await cluster.get(job)).status.completionTime);
    const [pod] = await cluster.list({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace } });
    assert.ok(parseResult(pod.status.containerStatuses[0].state.terminated.message).succeeded);
    assert.equal((await node.read(claim)).length, request.sizeBytes);
  });
});
