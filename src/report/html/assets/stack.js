// Stacked bars: {unit, parts: [{name, colour}], rows: [{label, values, flagged}]}.

function drawStack(figure, { unit, parts, rows }) {
  const MOST_BARS = 24;
  const totals = rows.map((row) => sum(row.values));
  const amount = (row, part) => `${format(row.values[part], unit)}, ${percent(row.values[part] / sum(row.values))}`;
  const describe = (row) => [
    `${row.label || "In all"}: ${format(sum(row.values), unit)}`,
    ...parts.flatMap((part, i) => (row.values[i] > 0 && parts.length > 1 ? `${part.name} ${amount(row, i)}` : [])),
  ].join("\n");

  // Calls `box(start, length)` for where each part lies along a row.
  function pieces(row, scale, box) {
    let start = 0;
    return row.values.flatMap((value, i) => {
      const piece = box(start, value * scale);
      start += value * scale;
      return value > 0 ? svg("rect", { ...piece, fill: colour(parts[i].colour) }) : [];
    });
  }

  function asBars(width) {
    const pitch = rows.length > 8 ? 22 : 32;
    const names = rows.map((row) => shortened((row.flagged ? "▶ " : "") + row.label, Math.floor(width / 22)));
    const left = names[0] ? CHARACTER_WIDTH * largest(names.map((name) => name.length)) + 22 : 0;
    const scale = (width - left - 62) / (largest(totals) || 1);
    const marks = rows.map((row, i) =>
      ({ x: left, y: i * pitch + 3, width: totals[i] * scale, height: pitch - 6, text: describe(row) }));
    const shapes = rows.flatMap((row, i) => {
      const { y, height } = marks[i];
      return [
        label(0, y + height / 2, names[i], "start", row.flagged ? "strong" : ""),
        ...pieces(row, scale, (start, length) => ({ x: left + start, y, width: length, height })),
        label(left + marks[i].width + 8, y + height / 2, format(totals[i], unit), "start", "strong"),
      ];
    });
    return { height: rows.length * pitch, shapes, marks };
  }

  function asColumns(width) {
    const [left, top, bottom] = [58, 16, 250];
    const axis = makeAxis({ unit }, totals, bottom, top, 50);
    const scale = bottom - axis.at(1);
    const pitch = (width - left) / rows.length;
    const every = 2 ** Math.ceil(Math.log2(Math.max(70 / pitch, 1)));
    const shapes = axis.ticks.flatMap((tick) =>
      [gridLine(left, axis.at(tick), width, axis.at(tick)), label(left - 8, axis.at(tick), format(tick, unit), "end")]);
    const marks = rows.map((row, i) => {
      const x = left + i * pitch;
      const thickness = pitch > 6 ? pitch - 1 : pitch;
      shapes.push(...pieces(row, scale, (start, length) =>
        ({ x, y: bottom - start - length, width: thickness, height: length, "shape-rendering": "crispEdges" })));
      if (i % every === 0) shapes.push(label(x, bottom + 12, row.label.split(" on ")[0]));
      if (row.flagged) shapes.push(label(x + pitch / 2, axis.at(totals[i]) - 9, "▼", "middle", "strong"));
      return { x, y: axis.at(totals[i]), width: thickness, height: totals[i] * scale, text: describe(row) };
    });
    return { height: bottom + 22, shapes, marks };
  }

  const stage = addChart(figure, rows.length > MOST_BARS ? asColumns : asBars);
  if (parts.length < 2) return;
  stage.after(legend(parts.flatMap((part, i) => {
    if (!rows.some((row) => row.values[i] > 0.005 * sum(row.values))) return [];
    return [[swatch(colour(part.colour)), rows.length > 1 ? part.name : `${part.name} ${amount(rows[0], i)}`]];
  })));
}
