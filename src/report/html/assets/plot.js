// Points and lines: {x, y, series: [{name, joined, points: [[x, y, text?]]}], references: [{axis,
// value, name}]}, where x and y are {name, unit, log}. Series differ in shape as well as colour.

const SERIES_COLOURS = [0, 1, 4, 3, 5];
const SERIES_SHAPES = [
  "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  "M-4-4h8v8h-8z",
  "M0-5.5L5.5 4.5H-5.5z",
  "M0-6L6 0L0 6L-6 0z",
  "M-2-5.5h4v3.5h3.5v4h-3.5v3.5h-4v-3.5h-3.5v-4h3.5z",
  "M0 5.5L5.5-4.5H-5.5z",
];
const seriesColour = (index) => colour(SERIES_COLOURS[index % SERIES_COLOURS.length]);
const seriesMark = (index, x = 0, y = 0) => svg("path", {
  d: SERIES_SHAPES[index % SERIES_SHAPES.length],
  transform: `translate(${x} ${y})`,
  fill: seriesColour(index),
  stroke: "var(--card)",
});

function drawPlot(figure, { x, y, series, references }) {
  const MOST_MARKED = 60;
  const valuesOn = (axis, index) => [
    ...series.flatMap((each) => each.points.map((point) => point[index])),
    ...references.filter((reference) => reference.axis === axis).map((reference) => reference.value),
  ];

  const stage = addChart(figure, (width) => {
    const [left, right, top, bottom] = [y.unit === "bits" ? 78 : 62, width - 14, 26, 280];
    const across = makeAxis(x, valuesOn("x", 0), left, right, 90);
    const up = makeAxis(y, valuesOn("y", 1), bottom, top, 45);
    const shapes = [label(0, 8, y.log ? `${y.name}, on a logarithmic scale` : y.name), label((left + right) / 2, bottom + 34, x.name, "middle"),
                    gridLine(left, bottom, right, bottom)];
    for (const tick of up.ticks) {
      shapes.push(gridLine(left, up.at(tick), right, up.at(tick)), label(left - 8, up.at(tick), format(tick, y.unit), "end"));
    }
    for (const tick of across.ticks) {
      shapes.push(gridLine(across.at(tick), bottom, across.at(tick), bottom + 5),
                  label(across.at(tick), bottom + 15, format(tick, x.unit), "middle"));
    }
    const marks = series.flatMap(({ name, joined, points }, index) => {
      const places = points.map((point) => [across.at(point[0]), up.at(point[1])]);
      if (joined) {
        shapes.push(svg("polyline", { points: places.join(" "), fill: "none", stroke: seriesColour(index),
                                      "stroke-width": points.length > MOST_MARKED ? 1.5 : 2, "stroke-linejoin": "round" }));
      }
      if (!joined || points.length <= MOST_MARKED) shapes.push(...places.map((place) => seriesMark(index, ...place)));
      return points.map((point, i) => ({
        x: places[i][0] - 5, y: places[i][1] - 5, width: 10, height: 10,
        text: `${point[2] ?? name}\n${x.name}: ${format(point[0], x.unit)}\n${y.name}: ${format(point[1], y.unit)}`
          + (y.unit === "bits" ? ` (${format(point[1] / 8, "bytes")}/s)` : ""),
      }));
    });
    // Points that have their own text are named in place, where there is room.
    const taken = [...marks];
    series.flatMap((each) => each.points).forEach(([, , name], i) => {
      if (!name) return;
      const length = CHARACTER_WIDTH * name.length;
      const overlaps = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
      const box = [marks[i].x + 15, marks[i].x - 5 - length]
        .map((start) => ({ x: start, y: marks[i].y - 1, width: length, height: 12 }))
        .find((each) => each.x > left && each.x + length < right && !taken.some((other) => overlaps(each, other)));
      if (!box) return;
      taken.push(box);
      const isAfter = box.x > marks[i].x;
      shapes.push(label(isAfter ? box.x : box.x + length, box.y + 6, name, isAfter ? "start" : "end", "halo"));
    });
    references.forEach(({ axis, value, name }, i) => {
      const text = `${name}: ${format(value, (axis === "x" ? x : y).unit)}`;
      if (axis === "x") {
        const at = across.at(value);
        const isLeft = at < (left + right) / 2;
        shapes.push(gridLine(at, top, at, bottom, "reference"),
                    label(at, top - 10, text, isLeft ? "start" : "end", "strong halo"));
      } else {
        // The second stands below its line, in case the two are close.
        shapes.push(gridLine(left, up.at(value), right, up.at(value), "reference"),
                    label(left + 6, up.at(value) + (i % 2 ? 11 : -10), text, "start", "strong halo"));
      }
    });
    return { height: bottom + 44, shapes, marks };
  });
  if (series.length > 1 || x.unit === "bytes") stage.after(legend(series.map((each, index) => [seriesMark(index), each.name])));
}
