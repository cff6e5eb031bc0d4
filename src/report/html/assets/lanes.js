// A lane of the timeline. It is stored as one number for each stretch, length * KINDS + kind, and
// the stretches follow one another from time zero. html/lanes.cpp writes them.

const KINDS = 64;
const NOTHING = KINDS - 1;

class Lane {
  constructor(packed, secondsPerTick) {
    this.kinds = Uint8Array.from(packed, (number) => number % KINDS);
    this.edges = new Float64Array(packed.length + 1);
    packed.forEach((number, i) => {
      this.edges[i + 1] = this.edges[i] + Math.floor(number / KINDS) * secondsPerTick;
    });
  }

  // The stretch that holds `time`; past the end, their count.
  indexAt(time) {
    let [low, high] = [0, this.kinds.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.edges[middle + 1] <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // Calls `visit(kind, start, end)` for each stretch between two times, cut to them.
  each(from, to, visit) {
    for (let i = this.indexAt(from); i < this.kinds.length && this.edges[i] < to; ++i) {
      if (this.kinds[i] !== NOTHING) visit(this.kinds[i], Math.max(this.edges[i], from), Math.min(this.edges[i + 1], to));
    }
  }

  // Fills one row of `image`. A pixel mixes the colours of all that it covers, by their time, so
  // that many short stretches are neither lost nor made to look longer.
  paint(image, row, from, to, colours) {
    const scale = image.width / (to - from);
    const mix = new Float32Array(4 * image.width + 4);
    this.each(from, to, (kind, start, end) => {
      const [red, green, blue] = colours[kind];
      const last = (end - from) * scale;
      for (let at = (start - from) * scale; at < last; at = Math.floor(at) + 1) {
        const share = Math.min(Math.floor(at) + 1, last) - at;
        const i = 4 * Math.floor(at);
        mix[i] += red * share;
        mix[i + 1] += green * share;
        mix[i + 2] += blue * share;
        mix[i + 3] += share;
      }
    });
    const pixels = image.data.subarray(4 * row * image.width);
    for (let i = 0; i < 4 * image.width; i += 4) {
      const covered = mix[i + 3];
      if (covered === 0) continue;
      pixels[i] = mix[i] / covered;
      pixels[i + 1] = mix[i + 1] / covered;
      pixels[i + 2] = mix[i + 2] / covered;
      pixels[i + 3] = 255 * covered;
    }
  }
}
