export const MIB = 1024 * 1024;

const UNITS = ['KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

/** With the exact count, so that two sizes that differ never read the same. */
export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), UNITS.length);
  const unit = UNITS[power - 1];
  return unit ? `${Number((bytes / 1024 ** power).toFixed(2))} ${unit} (${bytes} bytes)` : `${bytes} bytes`;
}

/** The size of disk.img: what `capacity` leaves after the overhead, in whole MiB, but never less than the image. */
export function grownSize(imageBytes: number, capacity: number, overhead: number): number {
  // In thousandths, because 555745280 / 1.06 in floating point falls just short of 500 MiB.
  const usable = Number((BigInt(capacity) * 1000n) / BigInt(Math.round(1000 + overhead * 1000)));
  const aligned = Math.max(1, Math.ceil(imageBytes / MIB)) * MIB;
  return Math.max(usable - (usable % MIB), aligned <= capacity ? aligned : imageBytes);
}
