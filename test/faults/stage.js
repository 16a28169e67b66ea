import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { FUNCTION_NAMES, loadFunction } from '../../deploy/functions.ts';
import { Census } from '../../deploy/testing/census.ts';
import { Testbed } from '../../deploy/testing/testbed.ts';
import { imageOf, ownDefinition, packageImage } from '../catalog/world.js';
import { defineCdi } from '../support/cdi.js';
import { startCluster } from '../support/cluster.js';
import { startNode } from '../support/node.js';
import { startRegistry } from '../support/registry.js';
import { startServer } from '../support/servers.js';
import { eventually } from '../support/wait.js';
import { GUARD } from './kit.js';

/** Owners before what they would make again. Kubernetes and the functions must remove the rest. */
const MADE_BY_USERS = [
  'ConfigMap',
  'CustomResourceDefinition',
  'ClusterCatalog',
  'DataImportCron',
  'DataSource',
  'DataVolume',
  'Pod',
  'VolumeCloneSource',
  'VolumeSnapshot',
  'PersistentVolumeClaim',
];

/** For a `describe`: a control plane of its own, the stand-in node, and images to import. */
export function useStage() {
  const stage = new Stage();
  before(() => stage.start());
  after(() => stage.stop());
  return stage;
}

class Stage {
  async start() {
    const cluster = (this.cluster = await startCluster());
    [this.node, this.registry, this.functions] = await Promise.all([
      startNode(cluster, { snapshots: true }),
      startRegistry({ real: false }),
      Promise.all(FUNCTION_NAMES.map(loadFunction)),
      defineCdi(cluster),
      cluster.define(ownDefinition()),
    ]);
    this.systemNamespace = await cluster.namespace('system');
    this.plainClass = await this.node.addClass({ provisioner: this.node.plainProvisioner });
    this.disks = [await this.#pushDisk('first'), await this.#pushDisk('second')];
    this.catalogs = {
      first: await this.registry.push('catalog:first', packageImage('first')),
      second: await this.registry.push('catalog:second', packageImage('second')),
      broken: await this.registry.push('catalog:broken', imageOf({ 'catalog.yaml': '{ not yaml' })),
    };
    /** While a path is in here, its download begins and does not end. */
    this.heldPaths = new Set();
    this.web = await startServer(({ url }, response) => {
      const { bytes } = this.disks[0];
      response.writeHead(200, { 'content-length': bytes.length });
      if (this.heldPaths.has(url)) response.write(bytes.subarray(0, 4096));
      else response.end(bytes);
    });
  }

  /** All five functions, with no event source yet. */
  testbed(route) {
    const { cluster, functions, systemNamespace, node, registry } = this;
    const settings = { systemNamespace, image: node.image, insecureRegistries: [registry.host] };
    return Testbed.create(cluster, functions, settings, route);
  }

  census() {
    return Census.take(this.cluster, this.functions);
  }

  /** Deletes what users made in runs, with the functions running. Nothing else may stay. */
  async clear(prefix = 'run-') {
    const { cluster } = this;
    const classes = await cluster.list({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' });
    const all = (await this.census()).about(prefix);
    const isOwn = ({ kind, metadata: { name, labels } }) =>
      (kind === 'ConfigMap' && !labels?.[GUARD]) || /^(tmp-|volume-clone-source-)/.test(name);
    for (const kind of MADE_BY_USERS) {
      const remove = async (object) => {
        if (kind === 'CustomResourceDefinition')
          await cluster.patch(object, { metadata: { labels: { [GUARD]: null } } });
        await cluster.delete(object);
      };
      await Promise.all(all.filter((object) => object.kind === kind && !isOwn(object)).map(remove));
    }
    await eventually(async () => {
      const left = (await this.census()).about(prefix).filter(({ kind }) => kind !== 'StorageProfile');
      assert.deepEqual(
        left.map(({ kind, metadata }) => `${kind} ${metadata.namespace ?? ''}/${metadata.name}`),
        [],
      );
    });
    await Promise.all(
      classes.filter(({ metadata }) => metadata.name.startsWith(prefix)).map((each) => cluster.delete(each)),
    );
    await eventually(async () => assert.deepEqual((await this.census()).tally(prefix), {}));
  }

  async stop() {
    await Promise.all([this.node?.stop(), this.registry?.stop(), this.web?.stop()]);
    await this.cluster?.stop();
  }

  async #pushDisk(tag) {
    const bytes = Buffer.concat([Buffer.alloc(512), randomBytes(64 * 1024 - 512)]);
    const image = await this.registry.push(`os:${tag}`, { files: { 'disk/os.img': bytes } });
    return { ...image, bytes, url: `docker://${image.reference}`, name: `os-${image.digest.slice(7, 19)}` };
  }
}
