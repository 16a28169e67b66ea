export { decompress, detectCompression, type Compression } from './decompress.ts';
export { CompressionError } from './errors.ts';
export { peek } from './peek.ts';
