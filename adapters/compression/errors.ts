type Code = 'Truncated' | 'Corrupt' | 'Unsupported';

/** The bytes are at fault. An error of the stream that supplies them passes through unchanged. */
export class CompressionError extends Error {
  constructor(
    readonly code: Code,
    message: string,
  ) {
    super(message);
  }
}

export const truncated = (format: string): CompressionError =>
  new CompressionError('Truncated', `the ${format} data is cut off`);

export const corrupt = (format: string, detail?: string): CompressionError =>
  new CompressionError('Corrupt', `the ${format} data is corrupt${detail ? `: ${detail}` : ''}`);
