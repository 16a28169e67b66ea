const POWERS = 'KMGTPE';

/** The bytes of a quantity as the API server stores it. One that is absent has none. */
export function bytesOf(quantity = '0'): number {
  const [, digits = '', prefix, binary] = /^(.*?)(?:([mkKMGTPE])(i)?)?$/.exec(quantity) ?? [];
  const power = prefix === 'm' ? -1 : prefix ? POWERS.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Math.ceil(Number(digits) * (binary ? 1024 : 1000) ** power);
}
