/** Every so many turns go to the background lane, so that a stream of changes cannot starve it. */
const BACKGROUND_TURN = 8;

export type Lane = 'urgent' | 'background';

/** Each item at most once. Real changes go ahead of resyncs and retries. */
export class Queue<T> {
  readonly #urgent = new Set<T>();
  readonly #background = new Set<T>();
  #turn = 0;

  get size(): number {
    return this.#urgent.size + this.#background.size;
  }

  has(item: T): boolean {
    return this.#urgent.has(item) || this.#background.has(item);
  }

  add(item: T, lane: Lane): void {
    if (lane === 'urgent') {
      this.#background.delete(item);
      this.#urgent.add(item);
    } else if (!this.#urgent.has(item)) {
      this.#background.add(item);
    }
  }

  take(): T | undefined {
    const isBackgroundTurn = ++this.#turn % BACKGROUND_TURN === 0;
    for (const lane of isBackgroundTurn ? [this.#background, this.#urgent] : [this.#urgent, this.#background]) {
      for (const item of lane) {
        lane.delete(item);
        return item;
      }
    }
    return undefined;
  }
}
