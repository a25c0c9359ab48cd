// Fetches the visible view, one load at a time.
import { unanswered } from "./problems.js";
import { now } from "./time.js";

// After a slow load it rests, so that a huge run that changes all the time costs the sidecar only a part of its time.
const [SLOW_MS, REST_FACTOR, LONGEST_REST_MS] = [250, 2, 5000];
// Much changes without an audit record, and so unannounced. A costly view is asked for less often.
const [RELOAD_MS, RELOAD_FACTOR, LONGEST_RELOAD_MS] = [3000, 10, 15_000];
const [LATE_MS, GIVE_UP_MS] = [5000, 30_000];

export class Loader {
  data = null;
  error = null;
  params = {};
  #isBusy = false;
  #isClosed = false;
  #began = null;
  #reloadAt = Infinity;
  #waiting = [];

  /** `earlier` is the loader of the same page with other parameters. Its data is shown until ours has come. */
  constructor(view, params, onLoad, earlier) {
    Object.assign(this, {
      view,
      wanted: params,
      onLoad,
      data: earlier?.data ?? null,
      params: earlier?.params ?? params,
    });
  }

  /** Whether what is shown has aged enough to be loaded again, though no change was announced. */
  get isDue() {
    return !this.#isBusy && performance.now() >= this.#reloadAt;
  }

  get isLate() {
    return this.#began !== null && performance.now() - this.#began > LATE_MS;
  }

  /** Resolves when a load that began after this call has ended. */
  refresh() {
    const loaded = new Promise((resolve) => this.#waiting.push(resolve));
    if (!this.#isBusy) this.#work();
    return loaded;
  }

  async #work() {
    this.#isBusy = true;
    while (this.#waiting.length > 0 && !this.#isClosed) {
      const served = this.#waiting.splice(0);
      this.#began = performance.now();
      await this.#load();
      const took = performance.now() - this.#began;
      [this.#began, this.#reloadAt] = [null, performance.now() + this.#freshFor(took)];
      served.forEach((resolve) => resolve());
      if (!this.#isClosed) this.onLoad();
      if (took > SLOW_MS) await new Promise((done) => setTimeout(done, Math.min(took * REST_FACTOR, LONGEST_REST_MS)));
    }
    this.#isBusy = false;
  }

  #freshFor(took) {
    // Asking again would only fill the audit trail with denials.
    if (this.error?.code === "forbidden") return Infinity;
    const usual = Math.min(Math.max(RELOAD_MS, took * RELOAD_FACTOR), LONGEST_RELOAD_MS);
    const left = this.data && this.view.staleAt?.(this.data) - now();
    return left > 0 ? Math.min(left, usual) : usual;
  }

  async #load() {
    let timer;
    const givenUp = new Promise((_, reject) => (timer = setTimeout(() => reject(unanswered()), GIVE_UP_MS)));
    try {
      [this.data, this.error] = [await Promise.race([this.view.load(this.wanted, this.data), givenUp]), null];
    } catch (error) {
      this.error = error;
      // In an outage the last data is still worth showing, unless it answered another question.
      if (this.params !== this.wanted || error.code === "not_found") this.data = null;
      if (!error.code) console.error(error);
    }
    clearTimeout(timer);
    this.params = this.wanted;
  }

  close() {
    this.#isClosed = true;
    this.#waiting.splice(0).forEach((resolve) => resolve());
  }
}
