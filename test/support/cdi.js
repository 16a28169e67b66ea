import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { loadAll } from 'js-yaml';

export const CDI = 'cdi.kubevirt.io/v1beta1';

export const API_SERVICE = {
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  metadata: { name: 'v1beta1.upload.cdi.kubevirt.io' },
};

/** The Deployment by which the functions tell that CDI runs. */
export function cdiDeployment(namespace, spec) {
  const [labels, name] = [{ app: 'cdi' }, 'cdi-deployment'];
  const template = { metadata: { labels }, spec: { containers: [{ name, image: 'upstream' }] } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { namespace, name },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export function documentsIn(folder) {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.yaml'))
    .flatMap((name) => loadAll(readFileSync(join(folder, name), 'utf8')))
    .filter(Boolean);
}

/** Installs CDI's kinds, or changes their schemas in place. By default to the project's own. */
export async function defineCdi(cluster, folder = fileURLToPath(new URL('../../deploy/crds', import.meta.url))) {
  const crds = documentsIn(folder).filter(({ spec }) => spec.group === 'cdi.kubevirt.io');
  await Promise.all(
    crds.map(({ apiVersion, kind, metadata: { name }, spec }) =>
      cluster.define({ apiVersion, kind, metadata: { name }, spec }),
    ),
  );
}

export function conditionOf(object, type) {
  return object?.status?.conditions?.find((each) => each.type === type);
}
