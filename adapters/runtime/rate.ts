/** A token bucket: up to `burst` at once, and `perSecond` in the long run. */
export class RateLimit {
  #tokens: number;
  #countedAt = performance.now();

  constructor(
    readonly perSecond: number,
    readonly burst: number,
  ) {
    this.#tokens = burst;
  }

  tryTake(): boolean {
    const now = performance.now();
    this.#tokens = Math.min(this.burst, this.#tokens + ((now - this.#countedAt) / 1000) * this.perSecond);
    this.#countedAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens--;
    return true;
  }
}
