// Bokeh gives the axes, panning and zooming. The cells are painted here into one picture for each view,
// which stays smooth without a graphics card.
const element = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const packed = (hex) => new Uint32Array(Uint8Array.from((hex + "ff").match(/\w\w/g), (h) => parseInt(h, 16)).buffer)[0];
const TYPE_COLORS = DATA.types.map((type) => packed(type.color)), RAMP_COLORS = RAMP.map(packed);
const HIDDEN_COLOR = packed("#f0f0f0"), LARGEST_RADIUS = 60, LEVELS_IN_TIP = 6;
const typeRows = [...element("types").children];
const filters = new Map();
let plot, picture, cells, fitted, pending = false, stale = true;

function load(index) {
  const image = DATA.images[index], n = image.n, text = atob(element(`cells-${index}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  cells = {
    ...image,
    x: new Float32Array(bytes.buffer, 0, n),
    y: new Float32Array(bytes.buffer, 4 * n, n),
    type: new Uint16Array(bytes.buffer, 8 * n, n),
    steps: DATA.channels.map((_, c) => bytes.subarray((10 + c) * n, (11 + c) * n)),
    shown: new Uint8Array(n),
    color: new Uint32Array(n),
  };
  typeRows.at(-1).style.display = cells.type.includes(typeRows.length - 1) ? "" : "none";
  element("thinned").hidden = n == image.total;
  element("thinned").textContent = `Thinned: a random ${number(n)} of this image's ${number(image.total)} cells.`;
  update();
  fit();
}

// The step below which a share of the image's cells lie.
function quantile(steps, share) {
  const counts = new Uint32Array(256);
  for (let i = 0; i < steps.length; i++) counts[steps[i]]++;
  let below = 0;
  return counts.findIndex((count) => (below += count) >= share * steps.length);
}

// Work out which cells are shown, and their colours.
function select() {
  const { n, type, shown, color } = cells, on = typeRows.map((row) => row.firstChild.checked);
  shown.fill(1);
  for (const [channel, [from, below]] of filters) {
    const steps = cells.steps[channel];
    for (let i = 0; i < n; i++) shown[i] &= steps[i] >= from && steps[i] < below;
  }
  const channel = element("color").selectedIndex - 1, counts = new Uint32Array(on.length);
  let codes = type, colors = TYPE_COLORS;
  element("scale").hidden = channel < 0;
  if (channel >= 0) {
    const edges = DATA.channels[channel].edges;
    codes = cells.steps[channel];
    const ends = [quantile(codes, 0.01), quantile(codes, 0.995)].map((step) => edges[step]);
    if (ends[1] == ends[0]) ends[1] = edges[quantile(codes, 1)];
    const place = (value) => Math.min(Math.max((value - ends[0]) / (ends[1] - ends[0] || 1), 0), 1);
    colors = edges.map((value) => RAMP_COLORS[Math.round(255 * place(value))]);
    element("scale").querySelectorAll("output").forEach((output, end) => (output.textContent = ends[end]));
  }
  cells.nShown = 0;
  for (let i = 0; i < n; i++) {
    counts[type[i]] += shown[i];
    cells.nShown += shown[i] &= on[type[i]];
    color[i] = shown[i] ? colors[codes[i]] : HIDDEN_COLOR;
  }
  typeRows.forEach((row, index) => (row.lastChild.textContent = number(counts[index])));
  element("status").textContent = `${number(cells.nShown)} of ${number(n)} cells shown`;
}

function paint() {
  const density = Math.min(devicePixelRatio, 2), { x_range, y_range } = plot;
  const width = Math.round(plot.inner_width * density), height = Math.round(plot.inner_height * density);
  if (!(width > 0 && height > 0)) return;
  const dw = x_range.end - x_range.start, dh = y_range.start - y_range.end;
  const left = x_range.start - cells.left, top = y_range.end - cells.top, across = width / dw, down = height / dh;
  const pixels = new Uint32Array(width * height), { n, x, y, shown, color } = cells;
  for (const layer of cells.nShown < n ? [0, 1] : [1]) {
    // A few cells among many hidden ones must not shrink out of sight.
    const least = layer && cells.nShown < n / 10 ? 1.5 * density : 1;
    const radius = Math.min(Math.max(cells.radius * across, least), LARGEST_RADIUS * density);
    for (let i = 0; i < n; i++) {
      const cx = (x[i] - left) * across - 0.5, cy = (y[i] - top) * down - 0.5;
      if (shown[i] != layer || cx < -radius || cx > width + radius) continue;
      const lastRow = Math.min(Math.floor(cy + radius), height - 1);
      for (let row = Math.max(Math.ceil(cy - radius), 0); row <= lastRow; row++) {
        const half = Math.sqrt(radius * radius - (row - cy) * (row - cy));
        const last = row * width + Math.min(Math.floor(cx + half), width - 1);
        for (let at = row * width + Math.max(Math.ceil(cx - half), 0); at <= last; at++) pixels[at] = color[i];
      }
    }
  }
  const NDArray = picture.data.image[0].constructor;
  picture.data = { image: [new NDArray(pixels.buffer, [height, width])], x: [x_range.start], y: [y_range.end], dw: [dw], dh: [dh] };
}

function redraw() {
  if (pending || !cells) return;
  pending = true;
  requestAnimationFrame(() => {
    pending = false;
    if (stale) select();
    stale = false;
    paint();
  });
}

function update() {
  stale = true;
  redraw();
}

// Show the whole image, at one scale on both axes.
function fit() {
  if (!(plot.inner_width > 0 && plot.inner_height > 0)) return;
  const { left, right, top, bottom } = cells, width = plot.inner_width, height = plot.inner_height;
  const scale = 0.51 * Math.max((right - left) / width, (bottom - top) / height);
  const set = (range, middle, half) =>
    range.setv({ start: middle - half, end: middle + half, reset_start: middle - half, reset_end: middle + half });
  set(plot.x_range, (left + right) / 2, scale * width);
  set(plot.y_range, (top + bottom) / 2, -scale * height);
  fitted = plot.x_range.start;
  redraw();
}

// The frame also changes when a zoom makes the axes' numbers longer, so a view that the user chose is kept.
function resize() {
  if (!cells || !(plot.inner_width > 0 && plot.inner_height > 0)) return;
  const { start, end } = plot.x_range, middle = (plot.y_range.start + plot.y_range.end) / 2;
  const moved = fitted !== undefined && start != fitted;
  fit();
  if (!moved) return;
  const half = ((end - start) * plot.inner_height) / plot.inner_width / 2;
  plot.x_range.setv({ start, end });
  plot.y_range.setv({ start: middle + half, end: middle - half });
}

function hover(event) {
  const tip = element("tip");
  tip.hidden = true;
  if (!event || !cells) return;
  const { n, x, y, shown } = cells, px = event.x - cells.left, py = event.y - cells.top;
  let nearest = -1, least = Math.max(1.3 * cells.radius, (5 * (plot.x_range.end - plot.x_range.start)) / plot.inner_width) ** 2;
  for (let i = 0; i < n; i++) {
    const square = (x[i] - px) ** 2 + (y[i] - py) ** 2;
    if (square < least && shown[i]) [nearest, least] = [i, square];
  }
  if (nearest < 0) return;
  const add = (parent, tag, textContent, className = "") =>
    parent.appendChild(Object.assign(document.createElement(tag), { textContent, className }));
  tip.replaceChildren();
  add(tip, "b", DATA.types[cells.type[nearest]].name);
  // The channels in use, then those in which the cell is furthest above the image's median.
  cells.medians ??= cells.steps.map((steps) => quantile(steps, 0.5));
  const lead = (c) =>
    cells.steps[c][nearest] - cells.medians[c] +
    512 * (filters.has(c) || c == element("color").selectedIndex - 1 || DATA.channels[c].name == "confidence");
  for (const c of [...DATA.channels.keys()].sort((a, b) => lead(b) - lead(a)).slice(0, LEVELS_IN_TIP + filters.size)) {
    const row = add(tip, "div", DATA.channels[c].name);
    add(row, "span", `≈ ${DATA.channels[c].edges[cells.steps[c][nearest]]}`, "count");
  }
  tip.hidden = false;
  const room = tip.parentElement;
  tip.style.left = `${event.sx + 14 + (event.sx > room.clientWidth / 2 ? -28 - tip.offsetWidth : 0)}px`;
  tip.style.top = `${Math.max(0, Math.min(event.sy + 14, room.clientHeight - tip.offsetHeight))}px`;
}

function addFilter(channel) {
  if (filters.has(channel)) return;
  const { name, edges } = DATA.channels[channel], limits = [0, edges.length];
  const box = element("filter").content.firstElementChild.cloneNode(true);
  box.querySelector("b").textContent = name;
  box.querySelectorAll("input").forEach((slider, end) => {
    Object.assign(slider, { min: end, max: edges.length - 1 + end, value: limits[end] });
    slider.oninput = () => {
      limits[end] = slider.valueAsNumber;
      slider.nextSibling.textContent = limits[end] == end * edges.length ? "any" : edges[limits[end]];
      update();
    };
    slider.oninput();
  });
  box.querySelector("button").onclick = () => {
    filters.delete(channel);
    box.remove();
    update();
  };
  filters.set(channel, limits);
  element("filters").append(box);
}

element("image").onchange = (event) => load(event.target.selectedIndex);
element("color").onchange = element("types").onchange = update;
element("add").onchange = (event) => {
  addFilter(event.target.selectedIndex - 1);
  event.target.selectedIndex = 0;
};
for (const id of ["all", "none"]) {
  element(id).onclick = () => {
    typeRows.forEach((row) => (row.firstChild.checked = id == "all"));
    update();
  };
}
Bokeh.embed.embed_item(PLOT, "plot").then(() => {
  [plot, picture] = ["plot", "picture"].map((name) => Bokeh.documents[0].get_model_by_name(name));
  if (DATA.channels.length) addFilter(0);
  load(0);
});
