import { defineFunction } from '../../adapters/reconciler/index.ts';

export default defineFunction({ name: 'on-crd-deleted', reconcilers: [] });
