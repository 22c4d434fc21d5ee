// The page's state, which lives after the # of its address.

/** Browsers ignore a page that changes its address at every repeat of a key. */
const SETTLING_MS = 150;

export class Address {
  #values = new URLSearchParams();
  #gesture = "";
  #timer = 0;
  #onChange;
  #dependents;

  /**
   * @param {() => void} onChange
   * @param {Record<string, string[]>} dependents The keys that go when another changes.
   */
  constructor(onChange, dependents = {}) {
    this.#dependents = dependents;
    this.#onChange = onChange;
    this.#read();
    addEventListener("popstate", () => {
      clearTimeout(this.#timer);
      this.#timer = 0;
      this.#gesture = "";
      this.#read();
      onChange();
    });
  }

  #read() {
    // A + stands for itself, as in `operator+`.
    this.#values = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  }

  #url() {
    const text = this.#values.toString().replaceAll("+", "%20").replaceAll("%3A", ":");
    return location.href.split("#")[0] + (text && `#${text}`);
  }

  /** @param {string} key */
  get(key) {
    return this.#values.get(key) ?? "";
  }

  /** @param {string} key */
  all(key) {
    return this.#values.getAll(key);
  }

  keys() {
    return [...this.#values.keys()];
  }

  /**
   * Sets some keys; an empty value removes its key. Changes in a row that name one `gesture`, such
   * as typing, are one step for Back.
   * @param {Record<string, string | string[]>} changes
   */
  change(changes, gesture = "") {
    const goesOn = gesture !== "" && gesture === this.#gesture;
    if (!goesOn && this.#timer) this.#settle();
    const before = this.#url();
    const stale = Object.keys(changes).flatMap((key) => (changes[key] === this.get(key) ? [] : (this.#dependents[key] ?? [])));
    for (const key of stale) this.#values.delete(key);
    for (const [key, value] of Object.entries(changes)) {
      const values = [value].flat().filter((own) => own !== "");
      if (values.length === 1) {
        this.#values.set(key, values[0]);
        continue;
      }
      this.#values.delete(key);
      for (const own of values) this.#values.append(key, own);
    }
    if (this.#url() === before) return;
    this.#gesture = gesture;
    this.#onChange();
    if (goesOn) this.#timer ||= setTimeout(() => this.#settle(), SETTLING_MS);
    else history.pushState(null, "", this.#url());
  }

  #settle() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    history.replaceState(null, "", this.#url());
  }
}
