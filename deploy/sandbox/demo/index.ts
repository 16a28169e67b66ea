import type { Step } from '../stage.ts';
import { catalogStep } from './catalog.ts';
import { crdComesBack } from './crd.ts';
import { diskArrives } from './storage.ts';

export const STEPS: readonly Step[] = [crdComesBack, catalogStep, diskArrives];
