import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { load, loadAll } from 'js-yaml';
import { chartFiles, GENERATED_FOLDERS } from '../../deploy/build/chart/files.ts';
import { FUNCTION_NAMES } from '../../deploy/functions.ts';
import { reflex } from '../support/cli.js';
import { assertSameAsCommand, CHART, helm, releaseArgs, findHelm } from './chart-support.js';
import { manifests } from './support.js';

const read = (path) => readFileSync(join(CHART, path), 'utf8');
const filesIn = (folder) => readdirSync(join(CHART, folder)).map((name) => `${folder}/${name}`);

describe('the Helm chart', () => {
  it('is in step with the code behind reflex manifests', async () => {
    const files = await chartFiles();
    const paths = new Set([...files.keys(), ...GENERATED_FOLDERS.flatMap(filesIn)]);
    for (const path of paths) assert.ok(files.get(path) === read(path), `${path} is stale: run "npm run manifests"`);
  });

  it('holds in crds/ the CRDs that --crds prints', async () => {
    const byName = (documents) => Object.fromEntries(documents.map((each) => [each.metadata.name, each]));
    const held = filesIn('crds').flatMap((path) => loadAll(read(path)));
    const printed = (await manifests('--crds')).documents.filter(({ kind }) => kind !== 'ClusterRole');
    assert.deepEqual(byName(held), byName(printed));
  });

  it("has the package's version, every function, and a value for each flag", async () => {
    const [chart, values, schema, { version }] = [
      'Chart.yaml',
      'values.yaml',
      'values.schema.json',
      '../../package.json',
    ]
      .map(read)
      .map((text) => load(text));
    assert.deepEqual([chart.version, chart.appVersion], [version, version]);
    assert.deepEqual(values.functions, FUNCTION_NAMES.toSorted());
    assert.deepEqual(schema.properties.functions.items.enum, values.functions);
    const { stdout } = await reflex(['manifests', '--help']);
    const lacking = [...stdout.matchAll(/^ {2}--(?:no-)?([\w-]+)/gm)]
      .map(([, flag]) => flag.replace(/-(.)/g, (_, letter) => letter.toUpperCase()))
      .filter((name) => !(name.replace(/Registry$/, 'Registries') in values));
    assert.deepEqual(lacking.sort(), ['crds', 'from', 'sourceImage', 'systemNamespace']);
  });

  describe('rendered by helm', () => {
    before(findHelm);

    for (const [mode, values] of Object.entries({
      'the default mode': {},
      'standbys behind a Broker': { broker: true, ping: true, replicas: 2, monitoring: true, limits: { cpu: '1' } },
      'two functions on OpenShift': { openshift: true, functions: ['on-crd-deleted', 'on-catalog-poll'] },
      'no Knative, with every setting': {
        knative: false,
        monitoring: true,
        networkPolicy: false,
        catalogCache: '1Gi',
        externalUrl: 'https://Catalogs.example.com:8443/',
        tlsSecret: 'tls',
        globalPullSecret: 'kube-reflex/pull',
        insecureRegistries: ['one.example.com:5000', 'two.example.com'],
        registryCa: `${rootCertificates[0]}\n`,
        registriesConf: '[[registry]]\r\nlocation = "example.com" # {{ . }}\r\n',
        requests: { memory: '1Gi' },
      },
    })) {
      it(`equals what the command prints for ${mode}`, () => assertSameAsCommand(values));
    }

    it('refuses values that make no sense', async () => {
      for (const [values, cause, namespace = 'kube-reflex'] of [
        [{ image: { repository: '' } }, /set image\.repository/],
        [{}, /a namespace of its own/, 'default'],
        [{ knativ: false }, /knativ/],
        [{ functions: ['on-nothing'] }, /functions/],
        [{ externalUrl: 'http://example.com/"' }, /externalUrl/],
        [{ knative: false, broker: true }, /need knative=true/],
        [{ tlsSecret: 'tls' }, /needs knative=false/],
        [{ knative: false, catalogCache: '1Gi', replicas: 2 }, /replicas must be 1/],
        [{ registryCa: `${rootCertificates[0]}\n-----BEGIN PRIVATE KEY-----` }, /private key/],
      ])
        await assert.rejects(helm(['template', ...releaseArgs(namespace, values)]), cause);
    });
  });
});
