// Rates between pairs of hosts: {hosts: [name], pairs: [[first, second, bits a second]]}.

function drawMatrix(figure, { hosts, pairs }) {
  const fastest = largest(pairs.map((pair) => pair[2]));
  const isSlow = (rate) => rate < 0.7 * fastest;
  // The slower, the stronger, so that the fault is what stands out.
  const strength = (rate) => 0.12 + 0.88 * (1 - rate / fastest);

  const stage = addChart(figure, (width) => {
    const names = hosts.map((host) => shortened(host, 18));
    const longest = CHARACTER_WIDTH * largest(names.map((name) => name.length));
    const left = longest + 12;
    const cell = Math.min((width - left) / hosts.length, 120);
    const pitch = clamp(640 / hosts.length, 3, Math.min(cell, 44));
    const top = longest < cell ? 22 : left;
    const shapes = [];
    names.forEach((name, i) => {
      if (i % Math.ceil(13 / pitch) !== 0) return;
      const heading = longest < cell ? label(0, -6, name, "middle") : label(0, 0, name);
      heading.setAttribute("transform", `translate(${left + (i + 0.5) * cell} ${top - 6}) rotate(${longest < cell ? 0 : -90})`);
      shapes.push(heading, label(left - 8, top + (i + 0.5) * pitch, name, "end"));
    });
    const gap = pitch > 8 ? 2 : 0;
    const cells = pairs.flatMap(([a, b, rate]) => [[a, b, rate], [b, a, rate]]).sort((p, q) => p[0] - q[0] || p[1] - q[1]);
    const marks = cells.map(([row, column, rate]) => {
      const box = { x: left + column * cell, y: top + row * pitch, width: cell - gap, height: pitch - gap };
      shapes.push(svg("rect", { ...box, rx: gap, fill: colour(1), "fill-opacity": strength(rate) }));
      if (cell > 84) {
        const text = label(box.x + box.width / 2, box.y + box.height / 2, format(rate, "bits"), "middle", "strong");
        if (strength(rate) > 0.65) text.style.fill = "#171c24";
        shapes.push(text);
      }
      return { ...box, text: `${hosts[row]} and ${hosts[column]}\n${format(rate, "bits")}${isSlow(rate) ? `, ${percent(rate / fastest)} of the best` : ""}` };
    });
    return { height: top + hosts.length * pitch, shapes, marks };
  });
  stage.after(legend([1, 0.5, 0.1].map((share) =>
    [fill(swatch(colour(1)), { "fill-opacity": strength(share * fastest) }, []), format(share * fastest, "bits")])));
}
