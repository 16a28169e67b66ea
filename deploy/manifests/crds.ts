import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import type { Document } from './plan.ts';
import { profileOf } from './profiles.ts';

/** Deleting a CRD deletes its objects, and with a DataVolume its disk. */
const NEVER_PRUNE = {
  'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
  'helm.sh/resource-policy': 'keep',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

export function crdFilesOf(functions: readonly string[]): string[] {
  return [...new Set(functions.flatMap((name) => profileOf(name).crds))].sort();
}

/** The CRDs that `functions` need. The build puts their files beside the bundle. */
export function crdsOf(functions: readonly string[]): Document[] {
  return crdFilesOf(functions).map((file) => {
    const crd = load(readFileSync(new URL(`crds/${file}.yaml`, import.meta.url), 'utf8')) as Document;
    return {
      ...crd,
      metadata: {
        ...crd.metadata,
        annotations: { ...(crd.metadata.annotations as object | undefined), ...NEVER_PRUNE },
      },
    };
  });
}
