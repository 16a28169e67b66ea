/** Which import a digest stands for, and which imports a cron has on record. */
import { RECORD } from '../names.ts';
import { readRecord } from '../records.ts';
import { type Cron, sourceClaimOf } from '../views.ts';

const IMAGE_DIGEST = /^sha256:([0-9a-f]{12})[0-9a-f]{0,52}$/;
const CLAIM_DIGEST = /^(?:uid|sha256):([-0-9a-f]{11}[0-9a-f])[-0-9a-f]{0,52}$/;

export type Format = 'pvc' | 'snapshot';

/** Its DataVolume, PVC and snapshot share the name. */
export interface Import {
  readonly name: string;
  readonly digest: string;
}

/** One PVC or snapshot in the cron's namespace. */
export interface Copy {
  readonly name: string;
  readonly format: Format;
}

/** `undefined` for what is no digest. */
export function importOf(cron: Cron, digest: unknown): Import | undefined {
  if (typeof digest !== 'string') return undefined;
  const start = (sourceClaimOf(cron) ? CLAIM_DIGEST : IMAGE_DIGEST).exec(digest)?.[1];
  return start ? { name: `${cron.spec?.managedDataSource ?? ''}-${start}`, digest } : undefined;
}

export function currentImport(cron: Cron): Import | undefined {
  return importOf(cron, cron.status?.currentImports?.[0]?.Digest);
}

/** The copy that the DataSource was last given. */
export function lastCopy({ status }: Cron): Copy | undefined {
  const name = status?.lastImportedPVC?.name;
  return name ? { name, format: status.sourceFormat === 'snapshot' ? 'snapshot' : 'pvc' } : undefined;
}

/** The import that `lastCopy` is of. Its name holds too little of the digest to pull it by. */
export function lastImport(cron: Cron): Import | undefined {
  const recorded = importOf(cron, readRecord(cron.metadata.annotations?.[RECORD.lastImport]).digest);
  return recorded?.name === lastCopy(cron)?.name ? recorded : undefined;
}
