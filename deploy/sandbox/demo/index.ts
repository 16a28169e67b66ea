import type { Step } from '../stage.ts';
import { crdComesBack } from './crd.ts';

export const STEPS: readonly Step[] = [crdComesBack];
