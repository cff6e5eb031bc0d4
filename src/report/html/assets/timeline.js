// All ranks over time: {seconds, tick, kinds: [{name, colour}], parts, rows: [{label, flagged, work,
// calls}], steps: [[start, name]], places: {finding: {row, from, to, text}}}. The first `parts` kinds
// are those of the work lane, and the rest are collectives.

class Timeline {
  static AXIS = 38;
  static CLOSE_UP = 36;

  constructor(figure, data) {
    Object.assign(this, data, { figure, from: 0, to: data.seconds, place: null });
    this.rows = data.rows.map((row) =>
      ({ ...row, work: new Lane(row.work, data.tick), calls: new Lane(row.calls, data.tick) }));
    this.chosen = Math.max(this.rows.findIndex((row) => row.flagged), 0);
    this.pitch = clamp(Math.floor(520 / this.rows.length), 1, 40);
    this.isDense = this.pitch < 14;  // then the chosen rank is repeated below, at full height
    this.canvas = html("canvas", { "aria-hidden": "true" });
    this.tip = html("div", { class: "tip" });
    this.status = html("p", { class: "status", role: "status" });
    const keys = "Keys: + and − zoom, ← → move, ↑ ↓ choose a rank, 0 shows all.";
    this.stage = addStage(figure, keys, () => this.draw());
    this.stage.append(this.canvas, this.tip);
    const button = (name, action) => Object.assign(html("button", { type: "button" }, name), { onclick: action });
    this.stage.before(html("div", { class: "tools" },
      button("Zoom in", () => this.zoom(0.5)), button("Zoom out", () => this.zoom(2)), button("Show all", () => this.reset()),
      html("span", { class: "caption" }, `Drag to move, Ctrl and wheel to zoom. ${keys}`)));
    const shown = this.kinds.slice(0, this.parts).filter((_, kind) => this.rows.some((row) => row.work.kinds.includes(kind)));
    this.stage.after(legend(shown.map((kind) => [swatch(colour(kind.colour)), kind.name])), this.status);
    this.listenToPointer();
    this.listenToKeys();
    document.addEventListener("themechange", () => this.draw());
    this.draw();
  }

  xOf(time) { return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left); }
  timeAt(x) { return this.from + ((x - this.left) / (this.width - this.left)) * (this.to - this.from); }
  yOf(row) { return Timeline.AXIS + row * this.pitch; }
  rowAt(y) { return y >= this.yOf(this.rows.length) ? this.chosen : Math.floor((y - Timeline.AXIS) / this.pitch); }

  view(from, length) {
    const span = clamp(length, Math.min(50 * this.tick, this.seconds), this.seconds);
    this.from = clamp(from, 0, this.seconds - span);
    this.to = this.from + span;
    this.tip.replaceChildren();
    this.frame ||= requestAnimationFrame(() => this.draw());
  }
  zoom(factor, around = (this.from + this.to) / 2) {
    if (factor > 1 || this.to - this.from > 51 * this.tick) {
      this.view(around - (around - this.from) * factor, (this.to - this.from) * factor);
    }
  }
  move(share) { this.view(this.from + share * (this.to - this.from), this.to - this.from); }
  choose(row) {
    this.chosen = clamp(row, 0, this.rows.length - 1);
    this.move(0);
  }
  reset() {
    this.place = null;
    this.view(0, this.seconds);
  }
  show(finding) {
    const { row, from, to } = (this.place = this.places[finding]);
    this.chosen = row;
    this.view(from - (to - from) / 2, 2 * (to - from));
    this.figure.scrollIntoView();
    this.stage.focus({ preventScroll: true });
  }

  listenToPointer() {
    const { canvas } = this;
    let grabbed = null;
    canvas.addEventListener("pointerdown", (event) => {
      grabbed = this.timeAt(event.offsetX);
      canvas.setPointerCapture(event.pointerId);
      this.choose(this.rowAt(event.offsetY));
    });
    canvas.addEventListener("lostpointercapture", () => (grabbed = null));
    canvas.addEventListener("pointerleave", () => this.tip.replaceChildren());
    canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      if (grabbed !== null) return this.view(this.from + grabbed - this.timeAt(offsetX), this.to - this.from);
      const row = offsetX >= this.left && this.rows[this.rowAt(offsetY)];
      placeTip(this.tip, row ? this.describeInstant(row, this.timeAt(offsetX)) : "", offsetX, offsetY - 4);
    });
    canvas.addEventListener("dblclick", (event) => this.zoom(0.25, this.timeAt(event.offsetX)));
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;  // The page must still scroll.
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.timeAt(event.offsetX));
    }, { passive: false });
  }

  listenToKeys() {
    const actions = {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.reset(),
      ArrowLeft: () => this.move(-0.2), ArrowRight: () => this.move(0.2),
      ArrowUp: () => this.choose(this.chosen - 1), ArrowDown: () => this.choose(this.chosen + 1),
      PageUp: () => this.choose(this.chosen - 16), PageDown: () => this.choose(this.chosen + 16),
      Home: () => this.choose(0), End: () => this.choose(Infinity),
    };
    this.stage.addEventListener("keydown", (event) => {
      if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key]();
    });
  }

  describeInstant(row, time) {
    const stretches = [row.work, row.calls].flatMap((lane) => {
      const i = lane.indexAt(time);
      const kind = this.kinds[lane.kinds[i]];
      return kind ? `${kind.name} for ${format(lane.edges[i + 1] - lane.edges[i], "seconds")}` : [];
    });
    return [`${row.label} at ${format(time, "seconds", 5)}`, ...stretches].join("\n");
  }

  describeView() {
    const row = this.rows[this.chosen];
    const times = new Array(this.parts).fill(0);
    row.work.each(this.from, this.to, (kind, start, end) => (times[kind] += end - start));
    const shares = times.flatMap((time, kind) => (time > 0 ? `${this.kinds[kind].name} ${percent(time / sum(times))}` : []));
    return `In view, ${format(this.to - this.from, "seconds")} of ${row.label}: ${shares.join(", ") || "nothing recorded"}.`;
  }

  draw() {
    this.frame = 0;
    const style = getComputedStyle(this.stage);
    this.ink = (name) => style.getPropertyValue(name).trim();
    this.width = this.stage.clientWidth;
    this.left = Math.min(CHARACTER_WIDTH * largest(this.rows.map((row) => row.label.length)) + 24, this.width / 4);
    const bottom = this.yOf(this.rows.length) + (this.isDense ? Timeline.CLOSE_UP + 12 : 0);
    const ratio = window.devicePixelRatio || 1;
    Object.assign(this.canvas, { width: this.width * ratio, height: (bottom + 2) * ratio });
    const pen = this.canvas.getContext("2d");
    pen.scale(ratio, ratio);
    Object.assign(pen, { imageSmoothingEnabled: false, textBaseline: "middle", font: `12px ${style.fontFamily}` });
    this.drawLanes(pen);
    this.drawNames(pen);
    this.drawAxis(pen, bottom);
    if (this.place) this.drawPlace(pen, bottom);
    this.status.replaceChildren(html("b", {}, this.place ? `${this.place.text} ` : ""), this.describeView());
  }

  drawLanes(pen) {
    const width = Math.max(Math.round(this.width - this.left), 1);
    const colours = this.kinds.map((kind) => this.ink(`--c${kind.colour}`).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
    const image = new ImageData(width, 2 * this.rows.length);
    this.rows.forEach((row, i) => {
      row.work.paint(image, 2 * i, this.from, this.to, colours);
      if (!this.isDense || i === this.chosen) row.calls.paint(image, 2 * i + 1, this.from, this.to, colours);
    });
    const sheet = Object.assign(html("canvas"), { width, height: image.height });
    sheet.getContext("2d").putImageData(image, 0, 0);
    const copy = (lane, y, height) => pen.drawImage(sheet, 0, lane, width, 1, this.left, y, width, height);
    const inFull = (row, y, height) => {
      const thin = Math.round(height / 8);
      copy(2 * row, y + 2, height - 3 * thin - 1);
      copy(2 * row + 1, y + height - 3 * thin + 3, thin);
    };
    this.rows.forEach((_, i) => (this.isDense ? copy(2 * i, this.yOf(i), this.pitch) : inFull(i, this.yOf(i), this.pitch)));
    if (this.isDense) inFull(this.chosen, this.yOf(this.rows.length) + 12, Timeline.CLOSE_UP);
  }

  drawNames(pen) {
    const write = (text, y, isChosen) => {
      pen.fillStyle = this.ink(isChosen ? "--ink" : "--muted");
      pen.fillText(shortened(text, Math.floor((this.left - 16) / CHARACTER_WIDTH)), 0, y);
    };
    const every = this.isDense ? 2 ** Math.ceil(Math.log2(24 / this.pitch)) : 1;
    this.rows.forEach((row, i) => {
      const y = this.yOf(i) + (this.isDense ? this.pitch / 2 : this.pitch * 0.35);
      if (i % every === 0) write(row.label, y, i === this.chosen);
      if (i !== this.chosen && !row.flagged) return;
      pen.fillStyle = this.ink(i === this.chosen ? "--ink" : "--cause");
      pen.fill(new Path2D(`M${this.left - 11} ${y - 5}l8 5l-8 5z`));
    });
    if (this.isDense) write(this.rows[this.chosen].label, this.yOf(this.rows.length) + 24, true);
  }

  drawAxis(pen, bottom) {
    const ticks = roundValues(this.from, this.to, (this.width - this.left) / 110);
    for (const time of ticks) {
      const text = format(time, "seconds", 7);
      pen.fillStyle = this.ink("--muted");
      pen.fillRect(this.xOf(time), 2, 1, 12);
      if (this.xOf(time) + pen.measureText(text).width + 5 < this.width) pen.fillText(text, this.xOf(time) + 5, 9);
    }
    pen.fillStyle = this.ink("--ink");
    this.steps.forEach(([start, name], i) => {
      const [x, next] = [this.xOf(start), Math.min(this.xOf(this.steps[i + 1]?.[0] ?? this.seconds), this.width)];
      if (x >= this.left) pen.fillRect(x, 22, 1, bottom - 22);
      const at = Math.max(x, this.left) + 5;
      if (next - at > pen.measureText(name).width) pen.fillText(name, at, 29);
    });
  }

  drawPlace(pen, bottom) {
    const [from, to] = [this.place.from, this.place.to].map((time) => clamp(this.xOf(time), this.left, this.width));
    const [top, height] = [Timeline.AXIS, bottom - Timeline.AXIS];
    Object.assign(pen, { fillStyle: this.ink("--card"), globalAlpha: 0.55 });
    pen.fillRect(this.left, top, from - this.left, height);
    pen.fillRect(to, top, this.width - to, height);
    Object.assign(pen, { strokeStyle: this.ink("--ink"), globalAlpha: 1, lineWidth: 2 });
    if (to > from) pen.strokeRect(from, top - 1, to - from, height + 1);
  }
}

function drawTimeline(figure, data) {
  const timeline = new Timeline(figure, data);
  for (const link of document.querySelectorAll("a[data-place]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      timeline.show(link.dataset.place);
    });
  }
}
