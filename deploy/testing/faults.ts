import { Api, type CallOptions } from '../../adapters/kubernetes/api.ts';
import type { ClusterChoice } from '../../adapters/kubernetes/kubeconfig.ts';
import type { Address, KubeObject } from '../../adapters/kubernetes/objects.ts';

/** After its `write`th write has gone through, a run's pass is `killed`, or only never gets the answer. */
export interface Fault {
  readonly is: 'killed' | 'unanswered';
  readonly write: number;
}

/** One playing of a scenario. A pass belongs to it if its target is in the namespace, or is named after that. */
export interface Run {
  readonly namespace: string;
  readonly fault?: Fault;
  writes: number;
}

/** The real API server, with each run's fault put in. All requests of a pass carry its signal, which tells them apart. */
export class FaultyApi extends Api {
  readonly #passes = new WeakMap<AbortSignal, { run?: Run; isKilled: boolean }>();

  constructor(
    choice: ClusterChoice,
    readonly runs: Set<Run>,
  ) {
    super(choice);
  }

  override async get(address: Address, options: CallOptions = {}): Promise<KubeObject> {
    this.#passOf(address, options);
    return super.get(address, options);
  }

  override create(address: Address, body: object, options: CallOptions = {}): Promise<KubeObject> {
    const isQuestion = address.resource.endsWith('reviews');
    return isQuestion
      ? super.create(address, body, options)
      : this.#write(address, options, () => super.create(address, body, options));
  }

  override patch(address: Address, body: object, options: CallOptions = {}): Promise<KubeObject> {
    return this.#write(address, options, () => super.patch(address, body, options));
  }

  override apply(address: Address, body: object, options: CallOptions): Promise<KubeObject> {
    return this.#write(address, options, () => super.apply(address, body, options));
  }

  override delete(address: Address, body?: object, options: CallOptions = {}): Promise<Partial<KubeObject>> {
    return this.#write(address, options, () => super.delete(address, body, options));
  }

  async #write<T>(address: Address, options: CallOptions, send: () => Promise<T>): Promise<T> {
    const pass = address.resource === 'events' ? undefined : this.#passOf(address, options);
    const answer = await send();
    if (!pass?.run || ++pass.run.writes !== pass.run.fault?.write) return answer;
    pass.isKilled = pass.run.fault.is === 'killed';
    throw new Error('the test cut the connection');
  }

  /** A pass's first request is for its target. */
  #passOf({ namespace, name = '' }: Address, { signal }: CallOptions): { run?: Run; isKilled: boolean } | undefined {
    if (!signal) return undefined;
    const isOwn = (run: Run): boolean => run.namespace === namespace || name.includes(run.namespace);
    const pass = this.#passes.get(signal) ?? { run: [...this.runs].find(isOwn), isKilled: false };
    this.#passes.set(signal, pass);
    if (pass.isKilled) throw new Error('the test killed this pass');
    return pass;
  }
}
