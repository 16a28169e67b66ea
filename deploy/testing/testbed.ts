import { join } from 'node:path';
import { Sink } from '../../adapters/event-source/sink.ts';
import { EventSource } from '../../adapters/event-source/source.ts';
import { Host } from '../../adapters/knative/host.ts';
import { Server } from '../../adapters/knative/server.ts';
import { unlessMissing } from '../../adapters/kubernetes/api-error.ts';
import type { ReflexFunction, Settings } from '../../adapters/reconciler/index.ts';
import { rightsOfFunction } from '../../adapters/reconciler/rbac.ts';
import type { Runtime } from '../../adapters/reconciler/session.ts';
import { sweep } from '../../adapters/reconciler/sweep.ts';
import { tableEntryOf } from '../../adapters/reconciler/table.ts';
import { isSettled } from '../../adapters/reconciler/wire.ts';
import { createLog, silentLog } from '../../adapters/runtime/log.ts';
import { Metrics } from '../../adapters/runtime/metrics.ts';
import type { TestCluster } from './cluster.ts';
import { FaultyApi, type Run } from './faults.ts';
import { eventually } from './wait.ts';

/** Functions running against a test cluster, each under a ServiceAccount that has only its derived rights. */
export class Testbed {
  /** What was last heard of each target that is not settled, to explain a failure by. */
  readonly unsettled = new Map<string, string>();
  readonly #stops: (() => unknown)[] = [];

  private constructor(
    readonly cluster: TestCluster,
    readonly settings: Settings,
    readonly hosted: readonly { fn: ReflexFunction; runtime: Runtime & { api: FaultyApi } }[],
  ) {}

  static async create(
    cluster: TestCluster,
    functions: readonly ReflexFunction[],
    given?: Partial<Settings>,
  ): Promise<Testbed> {
    const systemNamespace = given?.systemNamespace ?? (await cluster.namespace('system'));
    const settings = {
      dataDir: join(cluster.folder, systemNamespace),
      insecureRegistries: [],
      ...given,
      systemNamespace,
    };
    const log = process.env.TEST_LOG ? createLog() : silentLog;
    const runs = new Set<Run>();
    const hosted = await Promise.all(
      functions.map(async (fn) => {
        const kubeconfig = await cluster.account(systemNamespace, fn.name, rightsOfFunction(fn, systemNamespace));
        return { fn, runtime: { api: new FaultyApi({ kubeconfig }, runs), settings, log } };
      }),
    );
    return new Testbed(cluster, settings, hosted);
  }

  track(run: Run): void {
    this.hosted[0]?.runtime.api.runs.add(run);
  }

  /** Starts an event source, and the functions for it. With two of these, passes race. */
  async startLoop(): Promise<void> {
    const [metrics, { systemNamespace }] = [new Metrics(), this.settings];
    for (const { fn, runtime } of this.hosted) {
      const { log } = runtime;
      const server = await Server.listen({ host: '127.0.0.1', port: 0 });
      const host = new Host([fn], runtime, metrics);
      server.serve({ routes: [host.routes], metrics, log });
      const sink = new Sink({ url: server.url });
      const events = new EventSource({
        ...{ table: [tableEntryOf(fn)], api: this.cluster.api, sink, log, metrics, systemNamespace },
        observe: ({ subject }, ending) => {
          if ('lost' in ending) this.unsettled.set(subject, ending.lost);
          else if (isSettled(ending.reply)) this.unsettled.delete(subject);
          else this.unsettled.set(subject, `${ending.reply.outcome}: ${ending.reply.message ?? ''}`);
        },
      });
      events.start();
      this.#stops.push(async () => {
        await events.stop();
        await server.close(() => host.drained());
        sink.close();
      });
      await eventually(() => events.unready().length === 0);
    }
  }

  /** The sweep is a dry run, so it cannot make up for a wake-up that was missed. */
  async untilNothingToWrite(): Promise<void> {
    await eventually(async () => {
      for (const { fn, runtime } of this.hosted) {
        const { writes: [write] = [], unsettled } = await sweep(fn, runtime, true);
        const failure = unsettled.find(({ outcome }) => outcome === 'failed');
        if (failure) throw new Error(`${fn.name} still fails on ${failure.target}: ${failure.message ?? ''}`);
        if (write) throw new Error(`${fn.name} is not settled: a pass would ${write.verb} ${write.kind} ${write.name}`);
      }
    });
  }

  /** How many objects there are in `namespace`, of each kind that the functions create. */
  async inventory(namespace: string): Promise<Record<string, number>> {
    const made = this.hosted
      .flatMap(({ fn }) => fn.writes ?? [])
      .filter(([, ...verbs]) => verbs.includes('create') || verbs.includes('apply'));
    const counts: Record<string, number> = {};
    for (const [{ apiVersion, resource, kind, scope }] of made) {
      if (scope !== 'namespaces' || kind in counts) continue;
      counts[kind] =
        (await unlessMissing(this.cluster.api.list({ apiVersion, resource, namespace }, { metadataOnly: true })))
          ?.length ?? 0;
    }
    return counts;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#stops.map((stop) => stop()));
    for (const { runtime } of this.hosted) runtime.api.close();
  }
}
