import { defineFunction, done } from 'kube-reflex';
import { Card } from './card.js';

// The reason tells the benchmark which state was seen.
const reconcile = ({ data }) => done({ reason: data.text });

export default defineFunction({ name: 'on-card', reconcilers: [{ target: Card, reconcile }] });
