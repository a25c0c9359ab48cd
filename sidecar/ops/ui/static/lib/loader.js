// Fetches the visible view, one load at a time.
// After a slow load it rests, so that a huge run that changes all the time costs the sidecar only a part of its time.
const [SLOW_MS, REST_FACTOR, LONGEST_REST_MS] = [250, 2, 5000];

export class Loader {
  data = null;
  error = null;
  params = {};
  #isBusy = false;
  #isStale = false;
  #isClosed = false;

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

  async refresh() {
    this.#isStale = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#isStale && !this.#isClosed) {
      this.#isStale = false;
      const began = performance.now();
      await this.#load();
      const took = performance.now() - began;
      if (took > SLOW_MS) await new Promise((done) => setTimeout(done, Math.min(took * REST_FACTOR, LONGEST_REST_MS)));
    }
    this.#isBusy = false;
  }

  async #load() {
    try {
      [this.data, this.error] = [await this.view.load(this.wanted, this.data), null];
    } catch (error) {
      this.error = error;
      // In an outage the last data is still worth showing, unless it answered another question.
      if (this.params !== this.wanted || error.code === "not_found") this.data = null;
      if (!error.code) console.error(error);
    }
    this.params = this.wanted;
    if (!this.#isClosed) this.onLoad();
  }

  close() {
    this.#isClosed = true;
  }
}
