"use strict";
// Draws what encoding.py wrote as SVG. It lays out; every number comes from Python.

const NARROW = 560;
const CHARACTER = 7.25; // the width of one, in pixels
const CROWD = 200; // points

function element(tag, attributes = {}, text = "") {
  const node = ["svg", "g", "path", "rect", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function canvas(title, width, height) {
  const viewBox = `0 0 ${width} ${height}`;
  return element("svg", { width, height, viewBox, role: "img", "aria-label": title });
}

function legendOf(entries) {
  const legend = element("div", { class: "legend" });
  for (const [classes, label] of entries) {
    const entry = legend.appendChild(element("span", {}, label));
    entry.prepend(element("i", { class: `symbol ${classes}` }));
  }
  return legend;
}

// Returns a function that finds the row of the table, and its outline, near a point of the SVG.
function draw(box, picture, ratio) {
  box.replaceChildren();
  if (box.clientWidth < 120) return () => null; // as in a hidden frame
  if (!picture.cells && !picture.marks.length) {
    box.append(element("p", { class: "note empty" }, picture.note));
    return () => null;
  }
  const find = (picture.cells ? drawGrid : drawChart)(box, picture, ratio);
  if (picture.note) box.append(element("p", { class: "note" }, picture.note));
  return find;
}

// Axes

function powerOfTen(exponent) {
  if (exponent >= -3 && exponent <= 3) return String(Number(`1e${exponent}`));
  const raised = [...String(exponent)].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻");
  return `10${raised.join("")}`;
}

function numberText(value) {
  const size = Math.abs(value);
  const text = size && (size < 1e-4 || size >= 1e7)
    ? Number(value.toPrecision(4)).toExponential().replace("+", "")
    : value.toLocaleString("en", { maximumSignificantDigits: 7 });
  return text.replaceAll("-", "−");
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 100) || 0;
  return Array.from({ length }, (_, i) => (first + i) * step + 0);
}

function roundStep(span, most) {
  const decade = 10 ** Math.floor(Math.log10(span / most));
  return decade * ([1, 2, 5].find((m) => m * decade * most >= span) ?? 10);
}

// Each tick as its position from 0 to 1, and its label.
function ticksOf([, low, high, log, whole, given], most) {
  const scale = log ? Math.log10 : (value) => value;
  const [from, to] = [scale(low), scale(high)];
  let ticks = given;
  if (!ticks && log && to - from >= 2) {
    const exponents = multiples(from, to, Math.ceil((to - from) / most));
    ticks = exponents.map((exponent) => [10 ** exponent, powerOfTen(exponent)]);
  } else if (!ticks) {
    const step = Math.max(roundStep(high - low, most), whole ? 1 : 0);
    const values = log && to - from > 0.7
      ? multiples(from - 1, to, 1).flatMap((exponent) => [1, 2, 5].map((m) => m * 10 ** exponent))
      : multiples(low, high, step);
    ticks = values.filter((v) => v >= low && v <= high).map((v) => [v, numberText(v)]);
  }
  return ticks.map(([value, label]) => [(scale(value) - from) / (to - from), label]);
}

// Charts

function decode(text) {
  return new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
}

const SYMBOLS = {
  up: (r) => `m0 ${-1.3 * r}l${1.25 * r} ${2.2 * r}h${-2.5 * r}z`,
  down: (r) => `m0 ${1.3 * r}l${1.25 * r} ${-2.2 * r}h${-2.5 * r}z`,
  square: (r) => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`,
  cross: (r) => `m${-r} ${-r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`,
  circle: (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  ring: (r) => SYMBOLS.circle(r - 0.5),
};

// The stretches of indices at which all the series have a value.
function stretches(...series) {
  const found = [[]];
  for (let i = 0; i < series[0].length; i++) {
    if (series.some((values) => Number.isNaN(values[i]))) found.push([]);
    else found.at(-1).push(i);
  }
  return found.filter((stretch) => stretch.length);
}

function pathOf({ kind, style, x, y, upper }, width, height, radius) {
  const through = (indices, ys) => indices.map((i) => `${x[i]} ${ys[i]}`).join("L");
  const each = (part) => stretches(y).flat().map(part).join("");
  const shapes = {
    line: () => stretches(x, y).map((run) => `M${through(run, y)}`).join(""),
    band: () => stretches(y, upper)
      .map((run) => `M${through(run, y)}L${through([...run].reverse(), upper)}z`).join(""),
    bars: () => each((i) => `M${x[i] + 0.4} ${height}V${y[i]}H${x[i + 1] - 0.4}V${height}z`),
    points: () => each((i) => `M${x[i]} ${y[i]}${SYMBOLS[style || "circle"](radius)}`),
    whiskers: () => stretches(y, upper).flat().map((i) => `M${x[i]} ${y[i]}V${upper[i]}`).join(""),
    level: () => each(() => `M0 ${y[0]}H${width}`),
    upright: () => stretches(x).map(() => `M${x[0]} 0V${height}`).join(""),
  };
  return shapes[kind]();
}

function drawChart(box, chart, ratio) {
  const outer = Math.min(box.clientWidth, chart.square ? 400 : Infinity);
  const height = Math.round(chart.square ? outer - 70 : Math.max(outer * ratio, 190));
  const yTicks = ticksOf(chart.y, height / 36);
  const left = 28 + CHARACTER * Math.max(2, ...yTicks.map(([, label]) => label.length));
  const width = outer - left - 8;
  const svg = canvas(chart.title, outer, height + 48);
  const transform = `translate(${left} 6)`;
  const frame = svg.appendChild(element("g", { transform, "aria-hidden": true }));
  const label = (text, x, y, anchor, more = {}) =>
    frame.append(element("text", { x, y, "text-anchor": anchor, ...more }, text));

  for (const [at, text] of yTicks) {
    const y = Math.round(height * (1 - at)) + 0.5;
    frame.append(element("path", { class: "guide", d: `M0 ${y}H${width}` }));
    label(text, -7, y + 4, "end");
  }
  let axis = `M0 ${height + 0.5}H${width}`;
  let taken = -Infinity;
  for (const [at, text] of ticksOf(chart.x, Math.max(width / 70, 4))) {
    const [x, half] = [width * at, (CHARACTER * text.length) / 2];
    axis += `M${x} ${height}v4`;
    if (x - half < taken || x + half > width + 20) continue;
    label(text, x, height + 18, "middle");
    taken = x + half + 6;
  }
  frame.append(element("path", { class: "axis", d: axis }));
  label(chart.x[0], width / 2, height + 36, "middle");
  label(chart.y[0], -height / 2, 11 - left, "middle", { transform: "rotate(-90)" });

  const pixels = (text, length, flip) =>
    Array.from(decode(text), (at) => Math.round(10 * length * (flip ? 1 - at : at)) / 10);
  const marks = chart.marks.map(([kind, tone, name, style, x, y, upper, rows]) => ({
    kind, tone, name, style, rows,
    x: pixels(x, width), y: pixels(y, height, true), upper: pixels(upper, height, true),
  }));
  const points = marks.reduce((sum, mark) => sum + (mark.kind === "points" ? mark.x.length : 0), 0);
  const radius = points > CROWD ? 2.2 : width < NARROW ? 2.8 : 4;
  // A nested SVG cuts off what lies beyond the axes.
  const inside = frame.appendChild(element("svg", { y: -5, width, height: height + 5 }));
  const plot = inside.appendChild(element("g", { transform: "translate(0 5)" }));
  plot.classList.toggle("crowded", points > CROWD);
  for (const mark of marks) {
    const d = pathOf(mark, width, height, radius);
    plot.append(element("path", { class: `${mark.kind} ${mark.tone} ${mark.style}`, d }));
  }

  const keyOf = ({ kind, style }) =>
    kind === "points" ? style || "circle" : `${kind === "upright" ? "line" : kind} ${style}`;
  box.append(legendOf(marks.filter((m) => m.name).map((m) => [`${keyOf(m)} ${m.tone}`, m.name])), svg);

  return (px, py) => {
    let [nearest, reach] = [null, 24];
    for (const mark of marks.filter(({ rows }) => rows.length)) {
      mark.x.forEach((x, i) => {
        const distance = Math.hypot(left + x - px, 6 + mark.y[i] - py);
        if (distance < reach) [nearest, reach] = [{ mark, i }, distance];
      });
    }
    if (!nearest) return null;
    const { mark, i } = nearest;
    return mark.kind === "line"
      ? { row: mark.rows[0], within: plot, outline: pathOf(mark) }
      : { row: mark.rows[i], within: plot, outline: `M${mark.x[i]} ${mark.y[i]}${SYMBOLS.circle(7)}` };
  };
}

// Grids

function drawGrid(box, grid) {
  const numbered = Boolean(grid.row_label);
  const longest = (labels) => CHARACTER * Math.max(...labels.map((label) => label.length));
  // Where the names leave too little room, each goes above its row.
  const above = !numbered && longest(grid.rows) > 0.4 * box.clientWidth;
  const left = above ? 0 : longest(grid.rows) + (numbered ? 30 : 12);
  const room = box.clientWidth - left;
  const across = numbered
    ? Math.min(room / grid.columns.length, 340 / grid.rows.length, 40)
    : Math.min(room / grid.columns.length, 160);
  const down = numbered ? across : above ? 42 : grid.rows.length > 14 ? 22 : 30;
  const [top, gap] = [above ? 19 : 0, across > 12 ? 2 : across > 5 ? 1 : 0];
  const [width, height] = [across * grid.columns.length, down * grid.rows.length];
  const svg = canvas(grid.title, box.clientWidth, height + 40);
  const label = (text, x, y, anchor, more = {}) =>
    svg.append(element("text", { x, y, "text-anchor": anchor, ...more }, text));

  const outline = (row, column) => {
    const [w, h] = [across - gap, down - top - (numbered ? gap : 2)];
    return `M${left + column * across} ${row * down + top}h${w}v${h}h${-w}z`;
  };
  if (grid.background) {
    svg.append(element("rect", { class: `cell ${grid.background}`, x: left, width, height }));
  }
  const roomy = grid.cells.every(([, , , text]) => 6.2 * text.length + 3 < across - gap);
  for (const [row, column, tone, text] of grid.cells) {
    svg.append(element("path", { class: `cell ${tone}`, d: outline(row, column) }));
    if (text && roomy) {
      const [x, y] = [left + (column + 0.5) * across - gap / 2, row * down + (top + down) / 2 + 3];
      label(text, x, y, "middle", { class: `value ${tone}` });
    }
  }
  const fits = Math.floor(box.clientWidth / CHARACTER);
  grid.rows.forEach((name, row) => {
    if (above) label(name.length > fits ? `…${name.slice(1 - fits)}` : name, 0, row * down + 14, "start", { class: "name" });
    else if (row % Math.ceil(20 / down) === 0) {
      label(name, left - 8, (row + 0.5) * down + 3, "end", { class: numbered ? "" : "name" });
    }
  });
  const every = Math.ceil((longest(grid.columns) + 8) / across);
  grid.columns.forEach((name, column) => {
    const [x, half] = [left + (column + 0.5) * across, (CHARACTER * name.length) / 2];
    if (column % every === 0 && x + half < box.clientWidth + 12) label(name, Math.max(x, half), height + 15, "middle");
  });
  label(grid.column_label, left + width / 2, height + 33, "middle");
  label(grid.row_label, -height / 2, 11, "middle", { transform: "rotate(-90)" });
  box.append(legendOf(Object.entries(grid.legend)), svg);

  return (px, py) => {
    const [row, column] = [Math.floor(py / down), Math.floor((px - left) / across)];
    const cell = grid.cells.find(([r, c, , , layer]) => r === row && c === column && layer !== null);
    const here = `${grid.column_label} ${grid.columns[column]}: ${cell?.[3] || grid.legend[cell?.[2]]}`;
    return cell ? { row: cell[4], within: svg, outline: outline(row, column), here } : null;
  };
}
