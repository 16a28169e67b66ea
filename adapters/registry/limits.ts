import { permanent } from './errors.ts';

export interface Limits {
  /** Bytes that unpacking writes, including files that a later layer replaces. */
  readonly maxBytes: number;
  /** Files, links and directories that unpacking makes, counted the same way. */
  readonly maxFiles: number;
  /** Bytes in all layers that are read, once decompressed, wanted or not. */
  readonly maxLayerBytes: number;
  /** Entries in all layers that are read, wanted or not. */
  readonly maxLayerEntries: number;
}

const GiB = 2 ** 30;
const DEFAULTS: Limits = { maxBytes: 2 * GiB, maxFiles: 100_000, maxLayerBytes: 16 * GiB, maxLayerEntries: 1_000_000 };

const EXCESS: Record<keyof Limits, (limit: number) => string> = {
  maxBytes: (limit) => `the files to unpack are over the limit of ${sizeText(limit)}`,
  maxFiles: (limit) => `there are more files to unpack than the limit of ${limit}`,
  maxLayerBytes: (limit) => `the image's layers expand past the limit of ${sizeText(limit)}`,
  maxLayerEntries: (limit) => `the image's layers have more entries than the limit of ${limit}`,
};

/** What one pull has used of its limits. */
export class Budget {
  readonly #used = { maxBytes: 0, maxFiles: 0, maxLayerBytes: 0, maxLayerEntries: 0 };

  constructor(readonly limits: Partial<Limits> = {}) {}

  spend(name: keyof Limits, amount: number): void {
    const limit = this.limits[name] ?? DEFAULTS[name];
    this.#used[name] += amount;
    if (this.#used[name] > limit) throw permanent('LimitExceeded', EXCESS[name](limit));
  }
}

function sizeText(bytes: number): string {
  if (bytes % GiB === 0) return `${bytes / GiB} GiB`;
  return bytes % 2 ** 20 === 0 ? `${bytes / 2 ** 20} MiB` : `${bytes} bytes`;
}
