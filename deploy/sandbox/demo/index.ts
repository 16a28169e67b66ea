import type { Step } from '../stage.ts';
import { catalogStep } from './catalog.ts';
import { crdComesBack } from './crd.ts';

export const STEPS: readonly Step[] = [crdComesBack, catalogStep];
