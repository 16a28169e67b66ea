/** Where a DataVolume's data comes from. */
import { blocked, type Cluster, type Ref } from '../../../adapters/reconciler/index.ts';
import type { Storage } from '../claim/render.ts';
import { cloneSource } from '../clone/index.ts';
import { type Progress, refusal } from '../progress.ts';
import { type Claim, type ClaimSpec, type DataVolume, wishesOf } from '../views.ts';
import { externalSource } from './external.ts';
import { importSource } from './import.ts';
import { faultIn } from './validate.ts';

/** What a source adds to the PVC that is about to be made. */
export interface ClaimExtras {
  readonly usePopulator: boolean;
  /** For a DataVolume that leaves its size out. Overhead is added to it. */
  readonly size?: string;
  readonly spec?: ClaimSpec;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
}

export interface Source {
  /** Runs while there is no PVC. A Progress holds the PVC back. */
  prepare(cluster: Cluster, volume: DataVolume, storage: Storage): Promise<ClaimExtras | Progress>;
  /** Runs while the PVC is ours and unfinished. It is done when it returns the claim with a finished mark. */
  fill(cluster: Cluster, volume: DataVolume, claim: Claim): Promise<Progress>;
  /** Removes what `fill` made. Runs in every pass that leaves nothing being filled, also if the DataVolume is gone. */
  tidy?(cluster: Cluster, target: Ref, volume?: DataVolume, moment?: Moment): Promise<void>;
}

interface Moment {
  /** The DataVolume has no PVC, and `prepare` may follow. */
  readonly awaitsClaim?: boolean;
}

/** By the field that asks for them. */
const SOURCES = new Map<string, Source>([
  ['source.http', importSource],
  ['source.registry', importSource],
  ['source.blank', importSource],
  ['source.pvc', cloneSource],
  ['source.snapshot', cloneSource],
  ['sourceRef', cloneSource],
  ['dataSourceRef', externalSource],
]);

export function sourceOf(volume: DataVolume): Source | Progress {
  const fields = sourceFields(volume);
  const fault = faultIn(volume.spec ?? {}, fields);
  if (fault) return refusal(blocked('InvalidSpec', fault));
  const [field = ''] = fields;
  const supported = [...SOURCES.keys()].map((name) => name.replace('source.', '')).join(', ');
  return (
    SOURCES.get(field) ??
    refusal(blocked('UnsupportedSource', `spec.${field} is not supported; use one of ${supported}`))
  );
}

export async function tidySources(cluster: Cluster, target: Ref, volume?: DataVolume, moment?: Moment): Promise<void> {
  for (const source of new Set(SOURCES.values())) await source.tidy?.(cluster, target, volume, moment);
}

function sourceFields(volume: DataVolume): string[] {
  const { source = {}, sourceRef } = volume.spec ?? {};
  const { dataSource, dataSourceRef = dataSource } = wishesOf(volume);
  return [
    ...Object.keys(source).map((name) => `source.${name}`),
    ...(sourceRef ? ['sourceRef'] : []),
    ...(dataSourceRef ? ['dataSourceRef'] : []),
  ];
}
