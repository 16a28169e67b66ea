import { type RequestHandler, Router } from 'express';
import { BadRequest } from '../knative/bad-request.ts';
import { type Event, readEvent } from '../knative/cloudevents.ts';
import { bodyOf, readBody } from '../knative/bodies.ts';
import type { Api } from '../kubernetes/api.ts';
import type { Settings } from '../reconciler/cluster.ts';
import { SLIP } from '../reconciler/slips.ts';
import type { TableEntry } from '../reconciler/table.ts';
import { isLookup, parseReply, REPLY_TYPE, type TargetKey } from '../reconciler/wire.ts';
import { messageOf } from '../runtime/errors.ts';
import { parseJson } from '../runtime/json.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { DEFAULT_TIMING, type Timing } from './backoff.ts';
import { Cache } from './cache.ts';
import { type DispatchContext, Dispatcher } from './dispatcher.ts';
import { declareGauges } from './gauges.ts';
import { Inspection } from './inspection.ts';
import { Roster } from './roster.ts';
import type { Sink } from './sink.ts';
import { Watches } from './watches.ts';

const WAIT_BUCKETS = [0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120];

export interface SourceOptions {
  readonly table: readonly TableEntry[];
  readonly api: Api;
  readonly sink: Sink;
  readonly systemNamespace: string;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Those of the functions, if they run in the same process. */
  readonly settings?: Settings;
  /** Where functions reach `lookups()`. Without it, all read live. */
  readonly url?: string;
  readonly timing?: Partial<Timing>;
  /** Hears how each attempt ended. */
  readonly observe?: DispatchContext['ended'];
}

/** Watches what the table names, and wakes each function's targets. It stores nothing, and holds no function's code. */
export class EventSource {
  readonly inspection: Inspection;
  hasStarted = false;
  readonly #options: SourceOptions;
  readonly #watches: Watches;
  readonly #dispatchers: readonly Dispatcher[];
  #running: Promise<unknown> = Promise.resolve();

  constructor(options: SourceOptions) {
    const { table, api, log, metrics, systemNamespace } = options;
    const timing = { ...DEFAULT_TIMING, ...options.timing };
    const countList = metrics.counter('lists_total', 'Lists begun. After the first, each follows a broken watch.');
    this.#options = options;
    this.#watches = new Watches(
      { api, log, timing, countList: ({ resource }) => countList({ resource }) },
      systemNamespace,
    );
    const context = this.#dispatchContext(timing);
    this.#dispatchers = table.map((fn) => new Dispatcher(fn, new Roster(fn, this.#watches, systemNamespace), context));
    this.inspection = new Inspection(this.#dispatchers, () => ({
      cluster: api.server,
      waitingFor: this.unready(),
      settings: options.settings,
    }));
    metrics.gauge('leader', 'Whether this event source is the one that watches.', () => [
      [{}, Number(this.hasStarted)],
    ]);
  }

  start(): void {
    this.hasStarted = true;
    declareGauges(this.#options.metrics, this.#dispatchers, this.#watches);
    this.#running = Promise.all(this.#watches.all.map((watch) => watch.run()));
  }

  async stop(): Promise<void> {
    for (const dispatcher of this.#dispatchers) dispatcher.stop();
    for (const watch of this.#watches.all) watch.stop();
    this.inspection.close();
    await this.#running;
  }

  /** Wakes a target that nothing has changed for. */
  wake(name: string, target: TargetKey): void {
    this.#dispatchers.find(({ fn }) => fn.name === name)?.wake(target);
  }

  /** The collections that have never been listed, each with its last error. */
  unready(): string[] {
    return this.#watches.all
      .filter(({ collection }) => collection.stores.some(({ hasListed }) => !hasListed))
      .map(({ address, lastError }) => [address.resource, lastError].filter(Boolean).join(': '));
  }

  /** Takes the replies that a Broker brings. */
  routes(): RequestHandler {
    return Router().post('/', readBody, (request, response) => {
      const event = readEvent(request.headers, bodyOf(request))?.event;
      if (event?.type !== REPLY_TYPE)
        throw new BadRequest(`the event source takes only CloudEvents of "type" ${REPLY_TYPE}`);
      this.#receive(event);
      response.status(202).end();
    });
  }

  /** Tells a reconcile in flight what a read would find. */
  lookups(): RequestHandler {
    return Router().post('/lookup', readBody, async (request, response) => {
      const lookup = parseJson(bodyOf(request));
      if (!isLookup(lookup)) throw new BadRequest('a lookup has a "ticket" and a "read"');
      const answer = await this.#dispatchers.map((dispatcher) => dispatcher.lookUp(lookup)).find(Boolean);
      response.writeHead(answer ? 200 : 204, { 'content-type': 'application/json' }).end(answer);
    });
  }

  #receive({ type, causationid = '', data }: Event): void {
    const dispatcher = this.#dispatchers.find(({ flights }) => flights.has(causationid));
    if (type !== REPLY_TYPE || !dispatcher) return;
    try {
      dispatcher.receive(causationid, { reply: dispatcher.roster.judged(parseReply(data)) });
    } catch (error) {
      dispatcher.receive(causationid, { lost: messageOf(error) });
      throw new BadRequest(messageOf(error));
    }
  }

  #dispatchContext(timing: Timing): DispatchContext {
    const { sink, log, metrics, observe, url } = this.#options;
    const countWakeUp = metrics.counter('wakeups_total', 'Events sent, by function and outcome; "lost" got no reply.');
    const countSeconds = metrics.counter('wakeup_seconds_total', 'Time from sending events to their replies.');
    const countFight = metrics.counter('fights_total', 'Times that a target was slowed down for repeating its writes.');
    const countColdStart = metrics.counter('cold_starts_total', 'Wake-ups that were the first of their process.');
    const noteWait = metrics.histogram(
      'change_to_result_seconds',
      'From a change to the reply that covers it.',
      WAIT_BUCKETS,
    );
    // Prometheus sees no increase in a series that begins at 1.
    for (const { name } of this.#options.table) countColdStart({ function: name }, 0);
    return {
      timing,
      cache: url === undefined ? undefined : new Cache(`${url}/lookup`),
      deliver: async (wakeUp, timeoutMs) => {
        const event = await sink.send(wakeUp, timeoutMs);
        if (event) this.#receive(event);
      },
      ended: (wakeUp, ending, tookMs, sinceChangeMs) => {
        const { id, wakes, subject } = wakeUp;
        countWakeUp({ function: wakes, outcome: 'reply' in ending ? ending.reply.outcome : 'lost' });
        countSeconds({ function: wakes }, tookMs / 1000);
        const reply = 'reply' in ending ? ending.reply : undefined;
        if (reply?.coldStart) countColdStart({ function: wakes });
        if (reply && reply.outcome !== 'failed' && sinceChangeMs !== undefined)
          noteWait({ function: wakes }, sinceChangeMs / 1000);
        if ('lost' in ending)
          log.warn('a wake-up got no reply, and will be sent again', {
            id,
            function: wakes,
            target: subject,
            error: ending.lost,
          });
        else if (ending.reply.reason === SLIP.read)
          log.warn('a reply cannot be watched', { id, function: wakes, target: subject, error: ending.reply.message });
        this.inspection.ended(wakeUp, ending, tookMs);
        observe?.(wakeUp, ending, tookMs);
      },
      slowed: (fn, target) => {
        countFight({ function: fn });
        log.warn('a target keeps being changed back, and is slowed down', { function: fn, target });
      },
    };
  }
}
