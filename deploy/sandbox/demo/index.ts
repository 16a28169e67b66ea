import type { Step } from '../stage.ts';

export const STEPS: readonly Step[] = [];
