// What every chart uses. The scripts are joined into one module, in the order of html/page.cpp.
// Text only ever enters the page as a text node, since it may come from a user's file.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);
const colour = (index) => `var(--c${index})`;
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const CHARACTER_WIDTH = 6.8;

const UNITS = {
  seconds: [[1, " s"], [1e-3, " ms"], [1e-6, " µs"]],
  bytes: [[1e12, " TB"], [1e9, " GB"], [1e6, " MB"], [1e3, " kB"], [1, " B"]],
  bits: [[1e12, " Tbit/s"], [1e9, " Gbit/s"], [1e6, " Mbit/s"], [1e3, " kbit/s"]],
  gibibytes: [[1, " GiB"]],
  count: [[1, ""]],
};

function format(value, unit, digits = unit === "count" ? 7 : 3) {
  if (value === 0) return "0";
  const [size, name] = UNITS[unit].find(([least]) => Math.abs(value) >= least * 0.9999) ?? UNITS[unit].at(-1);
  return Number((value / size).toPrecision(digits)).toLocaleString("en-US", { maximumFractionDigits: 9 }) + name;
}

// About `count` round values between two others.
function roundValues(low, high, count, least = 0) {
  const rough = Math.max((high - low) / Math.max(count, 1), least);
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

// Maps `values` onto the pixels from `from` to `to`. A linear axis starts at zero.
function makeAxis({ unit, log }, values, from, to, spacing) {
  const count = Math.abs(to - from) / spacing;
  if (!log) {
    const high = Math.max(largest(values), 0) * 1.06 || 1;
    const ticks = roundValues(0, high, count, unit === "count" ? 1 : 0);
    return { at: (value) => from + ((to - from) * value) / high, ticks };
  }
  const low = Math.log10(smallest(values)) - 0.2;
  const high = Math.log10(largest(values)) + 0.2;
  const factors = (high - low) * 3 <= count + 2 ? [1, 2, 5] : [1];
  const ticks = roundValues(Math.floor(low), high, count, 1)
    .flatMap((power) => factors.map((factor) => factor * 10 ** power))
    .filter((value) => Math.log10(value) >= low && Math.log10(value) <= high);
  return { at: (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low), ticks };
}

const label = (x, y, text, anchor = "start", style = "") =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central", class: style }, text);
const gridLine = (x1, y1, x2, y2, style = "grid") => svg("line", { x1, y1, x2, y2, class: style });

const legend = (entries) =>
  html("ul", { class: "legend" }, ...entries.map(([mark, name]) =>
    html("li", {}, svg("svg", { viewBox: "-7 -7 14 14", "aria-hidden": "true" }, mark), name)));
const swatch = (paint) => svg("rect", { x: -6, y: -6, width: 12, height: 12, rx: 2, fill: paint });

function placeTip(tip, text, x, y) {
  tip.textContent = text;
  tip.style.left = `${clamp(x - tip.offsetWidth / 2, 0, tip.parentNode.clientWidth - tip.offsetWidth)}px`;
  tip.style.top = `${y - tip.offsetHeight - 8}px`;
}

// Adds the part of a figure that takes the keyboard, and calls `draw` whenever its width changes.
function addStage(figure, keys, draw) {
  const name = `${figure.querySelector("figcaption").textContent}. ${keys}`;
  const stage = html("div", { class: "stage", tabindex: 0, role: "application", "aria-label": name });
  figure.querySelector("script").before(stage);
  let width = stage.clientWidth;
  new ResizeObserver(() => {
    if (stage.clientWidth !== width) requestAnimationFrame(draw);
    width = stage.clientWidth;
  }).observe(stage);
  return stage;
}

// `layOut(width)` gives {height, shapes, marks}. A mark, {x, y, width, height, text}, is a place
// that the mouse or the arrow keys can read out.
function addChart(figure, layOut) {
  const pointer = html("div", { class: "pointer", hidden: "" });
  const tip = html("div", { class: "tip", role: "status" });
  const picture = svg("svg", { "aria-hidden": "true" });
  let marks = [];
  let chosen = -1;

  function choose(index) {
    chosen = index;
    const mark = marks[index];
    pointer.hidden = !mark;
    if (!mark) return tip.replaceChildren();
    pointer.style.cssText = `left:${mark.x - 2}px;top:${mark.y - 2}px;width:${mark.width + 4}px;height:${mark.height + 4}px`;
    placeTip(tip, mark.text, mark.x + mark.width / 2, mark.y);
  }
  function draw() {
    const drawn = layOut(stage.clientWidth);
    marks = drawn.marks;
    picture.setAttribute("height", drawn.height);
    picture.replaceChildren();
    for (const shape of drawn.shapes) picture.append(shape);
    choose(-1);
  }
  const stage = addStage(figure, "The arrow keys read out its values.", draw);
  stage.append(picture, pointer, tip);
  stage.addEventListener("pointermove", (event) => {
    const box = stage.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const distances = marks.map((mark) =>
      Math.hypot(x - clamp(x, mark.x, mark.x + mark.width), y - clamp(y, mark.y, mark.y + mark.height)));
    choose(smallest(distances) < 24 ? distances.indexOf(smallest(distances)) : -1);
  });
  for (const name of ["pointerleave", "blur"]) stage.addEventListener(name, () => choose(-1));
  stage.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return choose(-1);
    const move = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 16, PageUp: -16,
                   Home: -Infinity, End: Infinity }[event.key];
    if (move === undefined) return;
    event.preventDefault();
    choose(clamp(chosen + move, 0, marks.length - 1));
  });
  draw();
  return stage;
}
