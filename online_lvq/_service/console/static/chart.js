// The lines of a timeline, one below the other, drawn by Bokeh.

import { multiples, roundStep } from "./clock.js";
import { el, fill } from "./dom.js";
import { amount, named } from "./names.js";

const [HEIGHT, BORDER] = [66, 6]; // pixels
const [RED, BLUE, PALE, GRID] = ["#c0262d", "#1d63d8", "#a9c3ee", "#e9edf3"];
const LOWEST_SCORE = 0.05; // which a log scale needs
const [MOST_DOTS, MOST_CATEGORIES] = [80, 4]; // that are drawn, and named
const NOTHING = { x: [], y: [] };
const strips = []; // each page takes them over, since Bokeh is slow to make a plot and never frees one
let loading;

function load(src) {
  return new Promise((onload) => {
    const onerror = () => setTimeout(() => onload(load(src)), 2000);
    document.head.append(el("script", { src, onload, onerror }));
  });
}

export class Chart {
  constructor() {
    [this.element, this.shown] = [el("div.chart"), []];
    this.loaded = loading ??= load("bokeh/bokeh.min.js").then(() => load("bokeh/bokeh-api.min.js"));
  }

  /** `place` gives a time's share of the way across. */
  async draw({ lines, score }, place, ticks, width) {
    this.element.style.minHeight = `${(lines.length + Boolean(score)) * HEIGHT}px`; // so that it can be scrolled to
    await this.loaded;
    if (!this.element.isConnected) return;
    const rows = [score, ...lines];
    this.shown = rows.flatMap((row, i) => (row ? (strips[i] ??= new Strip(i === 0)) : []));
    const wanted = this.shown.map((strip) => strip.element);
    if (wanted.length !== this.element.children.length || wanted[0] !== this.element.firstChild)
      fill(this.element, wanted);
    rows.forEach(
      (row, i) =>
        row &&
        strips[i].draw(
          row,
          place,
          ticks.map(({ t }) => place(t)),
          width,
        ),
    );
  }

  read(t) {
    for (const strip of this.shown) strip.read(t);
  }
}

/** One feature, or the score. */
class Strip {
  constructor(isScore) {
    [this.isScore, this.figure] = [isScore, newFigure(isScore)];
    [this.title, this.reading] = [el("div.title"), el("span.reading")];
    this.plot = el("div.plot", { inert: true });
    this.element = el("div", {}, this.title, this.plot);
    const color = isScore ? RED : BLUE;
    const add = (glyph, style) => {
      const source = new Bokeh.ColumnDataSource({ data: NOTHING });
      this.figure[glyph]({ field: "x" }, { field: "y" }, { source, ...style });
      return source;
    };
    this.extremes = [PALE, PALE].map((line_color) => add("line", { line_color }));
    this.line = add("line", { line_color: color, line_width: 1.3 });
    this.dots = add("scatter", { color, size: 3 });
  }

  draw(row, place, ticks, width) {
    const { figure, isScore } = this;
    const extremes = (this.row = row).extremes ?? [];
    const remark = isScore ? "alarm above 1" : extremes.length > 0 && "with its lowest and highest";
    fill(
      this.title,
      isScore ? el("bdi", {}, "Anomaly score") : named(row.feature),
      el("small", {}, remark),
      this.reading,
    );
    const lines = [row, ...extremes].map(({ t, y }) => ({
      x: t.map(place),
      y: y.map((value) => (value === null ? NaN : isScore ? Math.max(value, LOWEST_SCORE) : value)),
    }));
    const [main] = lines;
    [this.line, ...this.extremes].forEach((source, i) => (source.data = lines[i] ?? NOTHING));
    const isDot = (_, i) => main.y.length < MOST_DOTS || (isNaN(main.y[i - 1]) && isNaN(main.y[i + 1]));
    this.dots.data = { x: main.x.filter(isDot), y: main.y.filter(isDot) };
    const { start, end, marks } = scaleOf(
      lines.flatMap(({ y }) => y).filter(isFinite),
      row.categories,
      isScore,
    );
    figure.y_range.setv({ start, end });
    figure.frame_width = Math.round(width);
    figure.center.find((grid) => grid.dimension === 0).ticker.ticks = ticks;
    figure.left[0].ticker.ticks = marks.map(([y]) => y);
    // The space keeps Bokeh from reading a category such as $$x$$ as a formula.
    figure.left[0].major_label_overrides = new Map(marks.map(([y, text]) => [y, ` ${text}`]));
    this.view ??= Bokeh.Plotting.show(figure, this.plot);
  }

  /** Show the value nearest to the time `t`. */
  read(t) {
    const { row } = this;
    const gaps = t === null ? [] : row.t.map((own, i) => (row.y[i] === null ? Infinity : Math.abs(own - t)));
    const y = row.y[gaps.indexOf(Math.min(...gaps))];
    this.reading.textContent = y === undefined ? "" : (row.categories?.[y] ?? amount(y));
  }
}

function newFigure(isScore) {
  const figure = Bokeh.Plotting.figure({
    tools: [],
    toolbar_location: null,
    frame_height: HEIGHT - 2 * BORDER,
    min_border: BORDER,
    min_border_right: 0,
    outline_line_color: null,
    x_range: [0, 1],
    y_range: [1, 2],
    y_axis_type: isScore ? "log" : "linear",
  });
  figure.below[0].visible = false;
  for (const grid of figure.center) grid.setv({ grid_line_color: GRID, ticker: new Bokeh.FixedTicker() });
  figure.left[0].setv({
    ticker: figure.center.find((grid) => grid.dimension === 1).ticker,
    axis_line_color: null,
    major_tick_line_color: null,
    major_label_text_color: "#566173",
    major_label_text_font: "system-ui",
  });
  if (isScore) figure.add_layout(new Bokeh.Span({ location: 1, line_color: RED, line_dash: "dashed" }));
  return figure;
}

/** The range of the values, and the marks on it with their texts. */
function scaleOf(values, categories, isScore) {
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  if (categories) {
    const names =
      categories.length > MOST_CATEGORIES ? [] : categories.map((name) => [...name].slice(0, 7).join(""));
    return { start: -0.3, end: categories.length - 0.7, marks: [...names.entries()] };
  }
  const marked = (heights) => heights.map((y) => [y, amount(y, 10)]);
  if (isScore) {
    const top = 10 ** Math.floor(Math.log10(Math.max(high, 1)));
    return { start: LOWEST_SCORE, end: 1.3 * Math.max(high, 2.5), marks: marked([...new Set([1, top])]) };
  }
  const margin = (high - low) / 12 || Math.abs(high) / 10 || 1;
  const range = { start: low - margin, end: high + margin };
  const [few, more] = [4, 6].map((most) => multiples(range, roundStep((range.end - range.start) / most)));
  return { ...range, marks: marked(few.length > 1 ? few : more) };
}
