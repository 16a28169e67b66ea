type Labels = Readonly<Record<string, string>>;
type Sample = readonly [Labels, number];

interface Family {
  readonly type: 'Counter' | 'Gauge';
  readonly help: string;
  readonly samples: () => Iterable<Sample>;
}

export type Count = (labels: Labels, amount?: number) => void;

/** Plain numbers until the first scrape, so that a function does not load the Prometheus library to start. */
export class Metrics {
  readonly #families = new Map<string, Family>();

  counter(name: string, help: string): Count {
    const samples = new Map<string, Sample>();
    this.#families.set(name, { type: 'Counter', help, samples: () => samples.values() });
    return (labels, amount = 1) => {
      const key = JSON.stringify(labels);
      samples.set(key, [labels, (samples.get(key)?.[1] ?? 0) + amount]);
    };
  }

  gauge(name: string, help: string, samples: Family['samples']): void {
    this.#families.set(name, { type: 'Gauge', help, samples });
  }

  async render(): Promise<{ contentType: string; text: string }> {
    const { default: prometheus } = await import('prom-client');
    const registry = new prometheus.Registry();
    for (const [name, { type, help, samples }] of this.#families) {
      const all = [...samples()];
      const labelNames = Object.keys(all[0]?.[0] ?? {});
      const metric = new prometheus[type]({ name: `reflex_${name}`, help, labelNames, registers: [registry] });
      for (const [labels, value] of all) metric.inc(labels, value);
    }
    return { contentType: registry.contentType, text: await registry.metrics() };
  }
}
