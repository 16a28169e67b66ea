import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction, done } from 'kube-reflex';
import { Card } from './card.js';

export default defineFunction({ name: 'on-card', reconcilers: [{ target: Card, reconcile: () => sleep(50, done()) }] });
