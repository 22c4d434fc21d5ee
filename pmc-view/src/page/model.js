// The counts, and the sums that the page shows. Node 0 is the root; parents precede their children.

async function unpack(base64) {
  const packed = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const numbers = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, scale = 1; at < bytes.length; at++) {
    numbers[count] += (bytes[at] & 127) * scale;
    scale = bytes[at] & 128 ? scale * 128 : 1;
    if (scale === 1) count++;
  }
  return numbers.subarray(0, count);
}

class Model {
  constructor(data, numbers) {
    this.data = data;
    this.rows = numbers.subarray(2 * data.nodes);

    this.functions = data.functions.map(([name, image, outline], id) => ({ id, name, image, outline: outline ?? name }));

    const size = (this.size = data.nodes + 1);
    for (const list of ["parent", "frame", "function", "firstChild", "sibling"]) {
      this[list] = new Int32Array(size);
    }
    this.function[0] = -1;
    for (let node = 1; node < size; node++) {
      this.parent[node] = node - numbers[2 * node - 2];
      this.frame[node] = numbers[2 * node - 1];
      this.function[node] = data.frames[this.frame[node]][0];
    }
    for (let node = size - 1; node > 0; node--) {
      this.sibling[node] = this.firstChild[this.parent[node]];
      this.firstChild[this.parent[node]] = node;
    }
  }

  // Adds up the series that `takes` accepts, between two columns of time.
  count(takes, from, to) {
    const { rows, size, parent } = this;
    const taken = this.data.series.map(takes);
    this.self = new Float64Array(size);
    this.idle = 0;
    this.activity = new Float64Array(this.data.axis?.columns ?? 1);
    for (let at = 0; at < rows.length; at += 3 + 2 * rows[at + 2]) {
      if (!taken[rows[at + 1] >> 1]) continue;
      const isIdle = rows[at + 1] & 1;
      for (let cell = at + 3; cell < at + 3 + 2 * rows[at + 2]; cell += 2) {
        const column = rows[cell];
        if (!isIdle) this.activity[column] += rows[cell + 1];
        if (column < from || column >= to) continue;
        this.self[rows[at]] += rows[cell + 1];
        if (isIdle) this.idle += rows[cell + 1];
      }
    }
    this.total = this.self.slice();
    for (let node = size - 1; node > 0; node--) this.total[parent[node]] += this.total[node];
  }

  // The self and total cost under `root` of each function that `keyOf` gives a node; -1 is none.
  // A node under another with its key adds no total, so that recursion counts once.
  sum(root, keyOf) {
    const selves = new Float64Array(this.functions.length);
    const totals = new Float64Array(this.functions.length);
    const open = new Int32Array(this.functions.length);
    const pending = [root];
    while (pending.length) {
      const node = pending.pop();
      if (node < 0) {
        open[~node]--;
        continue;
      }
      const key = keyOf(node);
      if (key >= 0) {
        selves[key] += this.self[node];
        if (open[key]++ === 0) totals[key] += this.total[node];
        pending.push(~key);
      }
      for (let child = this.firstChild[node]; child; child = this.sibling[child]) {
        if (this.total[child]) pending.push(child);
      }
    }
    const found = this.functions.filter(({ id }) => totals[id]);
    return found.map((entry) => ({ ...entry, self: selves[entry.id], total: totals[entry.id] }));
  }

  // Each function's cost under `root`.
  table(root) {
    return this.sum(root, (node) => this.function[node]);
  }

  // A function's cost when called by each of its callers, and that of each of its callees.
  neighbours(root, id) {
    const own = (node) => this.function[node];
    const caller = (node) => (node ? own(this.parent[node]) : -1);
    const keys = [
      (node) => (own(node) === id ? caller(node) : -1),
      (node) => (caller(node) === id ? own(node) : -1),
    ];
    return keys.map((keyOf) => this.sum(root, keyOf).sort((a, b) => b.total - a.total));
  }
}
