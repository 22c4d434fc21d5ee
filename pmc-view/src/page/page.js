// Draws the model, and takes the user's choices. Names reach the page only as text.

const ROW_HEIGHT = 17;
const MAX_LEVELS = 600;
const MAX_ROWS = 200;
const MAX_OPTIONS = 2000;
const TIMELINE_HEIGHT = 70;

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const model = new Model(data, await unpack($("counts").textContent));
const state = { range: null, zoom: 0, chosen: null, sort: "self", descending: true, matches: null };
let table = [];
let boxes = [];

const share = (part, whole) =>
  part > 0 && part * 2000 < whole ? "<0.1%" : `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const seconds = (column) => +(data.axis.start + column * data.axis.step).toFixed(6);
const moment = (column) => data.clock?.[column][1] ?? seconds(column);
const tick = (column) => data.clock?.[column][0] ?? `${seconds(column)} s`;
const functionAt = (node) => model.functions[model.function[node]];
const shownEvent = () => data.events[$("event").selectedIndex];

function amount(count) {
  const { unit } = shownEvent();
  if (unit !== "ns") return `${count} ${unit}`;
  const [scale, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([scale]) => count >= scale) ?? [1, "ns"];
  return `${+(count / scale).toPrecision(4)} ${name}`;
}

function fillSelectors() {
  const fill = (id, options) => {
    for (const [text, value] of options.slice(0, MAX_OPTIONS)) $(id).add(new Option(text, value));
    $(id).onchange = recount;
  };
  const sums = { thread: new Map(), label: new Map() };
  const add = (map, key, count) => map.set(key, (map.get(key) ?? 0) + count);
  const { rows } = model;
  const ofSeries = new Float64Array(data.series.length);
  for (let at = 0; at < rows.length; at += 3 + 2 * rows[at + 2]) {
    for (let cell = 0; cell < rows[at + 2]; cell++) ofSeries[rows[at + 1] >> 1] += rows[at + 4 + 2 * cell];
  }
  data.series.forEach(([, thread, labels], index) => {
    add(sums.thread, data.threads[thread], ofSeries[index]);
    for (const label of data.labels[labels]) add(sums.label, label, ofSeries[index]);
  });
  fill("event", data.events.map(({ name }) => [name, name]));
  for (const [id, map] of Object.entries(sums)) {
    const names = [...map].sort((a, b) => b[1] - a[1]).map(([name]) => [name, name]);
    fill(id, [["all", ""], ...names]);
    $(id).parentNode.hidden = map.size < 2;
  }
}

function recount() {
  const [event, thread, label] = [$("event").selectedIndex, $("thread").value, $("label").value];
  const takes = ([ownEvent, ownThread, labels]) =>
    ownEvent === event &&
    (!thread || data.threads[ownThread] === thread) &&
    (!label || data.labels[labels].includes(label));
  model.count(takes, ...(state.range ?? [0, Infinity]));
  drawTimeline();
  zoomTo(model.total[state.zoom] ? state.zoom : 0);
}

function zoomTo(node) {
  state.zoom = node;
  table = model.table(node);
  drawAll();
}

function drawAll() {
  const { zoom, range, matches } = state;
  const parts = [amount(model.total[0])];
  if (model.idle) parts.push(`${share(model.idle, model.total[0])} idle`);
  if (range) parts.push(`--time ${moment(range[0])}..${moment(range[1])}`);
  if (zoom) parts.push(`zoomed to ${amount(model.total[zoom])} in ${functionAt(zoom).name}`);
  if (matches) {
    const matched = model.sum(zoom, (node) => (matches[model.function[node]] ? 0 : -1))[0]?.total ?? 0;
    parts.push(`${share(matched, model.total[zoom])} match`);
  }
  $("status").textContent = parts.join(" · ");
  $("notes").textContent = shownEvent().notes.join("; ");
  drawFlame();
  drawTables();
}

// Sizes a canvas for the screen's pixels, and returns its pen and its width.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  const [width, pen] = [canvas.clientWidth, canvas.getContext("2d")];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline] = ["12px system-ui, sans-serif", "middle"];
  return [pen, width];
}

function drawTimeline(range = state.range) {
  $("time").hidden = !data.axis;
  if (!data.axis) return;
  const [pen, width] = prepare($("timeline"), TIMELINE_HEIGHT);
  const [step, floor] = [width / data.axis.columns, TIMELINE_HEIGHT - 16];
  const peak = Math.max(1, ...model.activity);
  pen.fillStyle = getComputedStyle($("timeline")).color;
  model.activity.forEach((samples, column) => {
    const height = Math.ceil(((floor - 4) * samples) / peak);
    pen.globalAlpha = !range || (column >= range[0] && column < range[1]) ? 1 : 0.25;
    pen.fillRect(column * step, floor - height, Math.max(1, step - 1), height);
  });
  [pen.globalAlpha, pen.fillStyle] = [1, getComputedStyle(document.body).color];
  const every = [1, 2, 5, 10, 20, 50, 100, 200].find((columns) => columns * step > 90) ?? 400;
  for (let column = 0; column < data.axis.columns; column += every) {
    pen.fillText(`╵${tick(column)}`, column * step - 3, floor + 9);
  }
  for (const [at, value] of data.markers.slice(0, MAX_ROWS)) {
    const x = ((at - data.axis.start) / data.axis.step) * step;
    pen.fillRect(x, 0, 1, floor);
    pen.fillText(`0x${value.toString(16)}`, x + 3, 8);
  }
}

function colourOf(node) {
  if (!node) return "#c8ccd2";
  if (state.matches?.[model.function[node]]) return "#e65ce6";
  const [{ name }, [, flags]] = [functionAt(node), data.frames[model.frame[node]]];
  const shade = [...name.slice(0, 40)].reduce((hash, c) => (hash * 31 + c.charCodeAt(0)) % 997, 7) % 30;
  return `hsl(${(flags & 1 ? 198 : 14) + shade} ${flags & 4 ? 22 : 88}% ${flags & 2 ? 82 : 66}%)`;
}

const shortened = ({ name, outline }, room) => (name.length <= room ? name : fitName(outline, room));

function drawFlame() {
  const { total, parent, firstChild, sibling } = model;
  const scale = $("flame").clientWidth / (total[state.zoom] || 1);
  const path = [state.zoom];
  while (path[0]) path.unshift(parent[path[0]]);
  boxes = path.map((node, level) => ({ node, level, x: 0, width: total[state.zoom] * scale }));
  for (let next = boxes.length - 1; next < boxes.length; next++) {
    let { node, level, x } = boxes[next];
    for (let child = firstChild[node]; child && level < MAX_LEVELS; child = sibling[child]) {
      const width = total[child] * scale;
      if (width >= 0.5) boxes.push({ node: child, level: level + 1, x, width });
      x += width;
    }
  }
  const [pen] = prepare($("flame"), Math.min(boxes.at(-1).level + 1, MAX_LEVELS) * ROW_HEIGHT);
  for (const { node, level, x, width } of boxes) {
    pen.fillStyle = colourOf(node);
    pen.fillRect(x, level * ROW_HEIGHT, Math.max(0.5, width - 0.5), ROW_HEIGHT - 1);
    if (width < 28) continue;
    const room = Math.floor((width - 6) / 6.8);
    pen.fillStyle = "#111";
    pen.fillText(node ? shortened(functionAt(node), room) : "all", x + 3, (level + 0.5) * ROW_HEIGHT, width - 5);
  }
}

function fillTable(id, entries) {
  const room = Math.max(16, Math.floor($(id).tHead.rows[0].cells[2].clientWidth / 7.5));
  const body = document.createElement("tbody");
  for (const entry of entries.slice(0, MAX_ROWS)) {
    const row = body.insertRow();
    for (const key of ["self", "total"]) {
      const [cell, part] = [row.insertCell(), share(entry[key], model.total[state.zoom])];
      Object.assign(cell, { className: "share", textContent: part, title: amount(entry[key]) });
      cell.style.setProperty("--share", part.replace("<", ""));
    }
    Object.assign(row.insertCell(), { textContent: shortened(entry, room), title: entry.name });
    if (id === "functions") Object.assign(row.insertCell(), { textContent: entry.image, title: entry.image });
    row.classList.toggle("chosen", id === "functions" && entry.id === state.chosen);
    row.tabIndex = 0;
    row.onclick = () => {
      state.chosen = entry.id;
      drawTables();
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  }
  $(id).tBodies[0].replaceWith(body);
}

function drawTables() {
  const { sort, descending, matches } = state;
  const entries = table.filter(({ id }) => !matches || matches[id]);
  const order = (a, b) => (a[sort] > b[sort]) - (a[sort] < b[sort]);
  entries.sort((a, b) => (descending ? order(b, a) : order(a, b)) || b.total - a.total);
  if (!table.some(({ id }) => id === state.chosen)) state.chosen = entries[0]?.id ?? null;
  fillTable("functions", entries);
  $("more").textContent = entries.length > MAX_ROWS ? `${MAX_ROWS} of ${entries.length}; search for the rest` : "";
  if (matches && !entries.length) $("more").textContent = "none matches the search";
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = descending ? "descending" : "ascending";
    button.parentNode.ariaSort = button.dataset.sort === sort ? direction : null;
  }
  $("chosen").textContent = model.functions[state.chosen]?.name ?? "";
  const [callers, callees] = model.neighbours(state.zoom, state.chosen);
  fillTable("callers", callers.slice(0, 20));
  fillTable("callees", callees.slice(0, 20));
}

function search() {
  const text = $("search").value;
  let matches = (name) => name.toLowerCase().includes(text.toLowerCase());
  try {
    const [pattern, literally] = [new RegExp(text, "i"), matches];
    matches = (name) => literally(name) || pattern.test(name);
  } catch {
    // What is no regular expression is still text.
  }
  state.matches = text ? model.functions.map(({ name }) => matches(name)) : null;
  drawAll();
}

function listen() {
  const boxAt = ({ offsetX, offsetY }) =>
    boxes.find(({ level, x, width }) => level === Math.floor(offsetY / ROW_HEIGHT) && offsetX >= x && offsetX < x + width);
  $("flame").onclick = (event) => {
    const box = boxAt(event);
    if (!box) return;
    state.chosen = model.function[box.node];
    zoomTo(box.node);
  };
  $("flame").onmousemove = (event) => {
    const node = boxAt(event)?.node;
    const { name, image } = node ? functionAt(node) : {};
    const text = node ? `${share(model.total[node], model.total[0])}, ${amount(model.total[node])}: ${name}  ${image}` : "";
    $("hover").textContent = $("flame").title = text;
  };

  const timeline = $("timeline");
  const columnAt = ({ offsetX }) =>
    Math.max(0, Math.min(data.axis.columns - 1, Math.floor((offsetX / timeline.clientWidth) * data.axis.columns)));
  timeline.onpointerdown = (down) => {
    const [start, startX] = [columnAt(down), down.offsetX];
    const rangeTo = (event) => [Math.min(start, columnAt(event)), Math.max(start, columnAt(event)) + 1];
    timeline.setPointerCapture(down.pointerId);
    timeline.onpointermove = (event) => drawTimeline(rangeTo(event));
    timeline.onpointerup = (event) => {
      timeline.onpointermove = timeline.onpointerup = null;
      state.range = Math.abs(event.offsetX - startX) > 3 ? rangeTo(event) : null;
      recount();
    };
  };

  for (const button of document.querySelectorAll("[data-sort]")) {
    button.onclick = () => {
      const { sort } = button.dataset;
      state.descending = sort === state.sort ? !state.descending : ["self", "total"].includes(sort);
      state.sort = sort;
      drawTables();
    };
  }
  $("search").oninput = search;
  $("reset").onclick = () => {
    $("thread").value = $("label").value = $("search").value = "";
    Object.assign(state, { range: null, zoom: 0, chosen: null, matches: null });
    recount();
  };
  $("theme").onclick = () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    drawTimeline();
  };
  onresize = () => {
    drawTimeline();
    drawFlame();
  };
}

fillSelectors();
listen();
recount();
