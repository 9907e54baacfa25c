// The lines of a timeline, one below the other, drawn by Bokeh.

import { multiples, roundStep } from "./clock.js";
import { el, fill } from "./dom.js";
import { amount, named } from "./names.js";

const [HEIGHT, BORDER] = [66, 6]; // pixels
const [RED, BLUE, PALE, GRID] = ["#c0262d", "#1d63d8", "#a9c3ee", "#e9edf3"];
const [GREEN, AMBER] = ["#2f8a5b", "#a15c00"];
const TREND_PARTS = 24; // of the view, each of which gives a trend one point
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
    this.element = el("div.chart");
    this.shown = [];
    loading ??= load("bokeh/bokeh.min.js").then(() => load("bokeh/bokeh-api.min.js"));
    this.loaded = loading;
  }

  /** `place` gives a time's share of the way across. The features behind an `event` show what was usual. */
  async draw({ lines, score }, place, ticks, width, event) {
    this.element.style.minHeight = `${(lines.length + Boolean(score)) * HEIGHT}px`; // so that it can be scrolled to
    await this.loaded;
    if (!this.element.isConnected) return;
    const rows = [score, ...lines];
    for (const [i, row] of rows.entries()) if (row) strips[i] ??= new Strip(i === 0);
    this.shown = strips.filter((_, i) => rows[i]);
    const wanted = this.shown.map((strip) => strip.element);
    if (wanted.length !== this.element.children.length || wanted[0] !== this.element.firstChild)
      fill(this.element, wanted);
    const places = ticks.map(({ t }) => place(t));
    for (const [i, row] of rows.entries()) {
      if (row) strips[i].draw(row, place, places, width, usualOf(event, row.feature));
    }
  }

  read(t) {
    for (const strip of this.shown) strip.read(t);
  }
}

/** One feature, or the score. */
class Strip {
  constructor(isScore) {
    this.isScore = isScore;
    this.figure = newFigure(isScore);
    this.title = el("div.title");
    this.reading = el("span.reading");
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
    if (isScore) return;
    this.trend = add("line", { line_color: AMBER, line_width: 2.5 });
    this.range = new Bokeh.BoxAnnotation({
      level: "underlay",
      fill_color: GREEN,
      fill_alpha: 0.16,
      line_color: GREEN,
    });
    this.level = new Bokeh.Span({ line_color: GREEN, line_dash: "dashed", line_width: 1.5 });
    for (const each of [this.range, this.level]) this.figure.add_layout(each);
  }

  draw(row, place, ticks, width, usual) {
    const { figure, isScore } = this;
    const extremes = row.extremes ?? [];
    const remark = isScore
      ? "alarm above 1"
      : (usual.remark ?? (extremes.length > 0 && "with its lowest and highest"));
    this.row = row;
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
    for (const [i, source] of [this.line, ...this.extremes].entries()) source.data = lines[i] ?? NOTHING;
    if (!isScore) this.drawUsual(usual, main);
    const isDot = (_, i) =>
      main.y.length < MOST_DOTS || ![main.y[i - 1], main.y[i + 1]].some(Number.isFinite);
    this.dots.data = { x: main.x.filter(isDot), y: main.y.filter(isDot) };
    const { start, end, marks } = scaleOf(
      [...lines.flatMap(({ y }) => y), ...(usual.range ?? []), usual.level].filter(Number.isFinite),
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

  drawUsual({ range, level }, line) {
    const [bottom, top] = range ?? [0, 0];
    this.range.setv({ visible: Boolean(range), bottom, top });
    this.level.setv({ visible: level !== undefined, location: level ?? 0 });
    this.trend.data = level === undefined ? NOTHING : trendOf(line);
  }

  /** Show the value nearest to the time `t`. */
  read(t) {
    const { row } = this;
    const gaps = t === null ? [] : row.t.map((own, i) => (row.y[i] === null ? Infinity : Math.abs(own - t)));
    const y = row.y[gaps.indexOf(Math.min(...gaps))];
    this.reading.textContent = y === undefined ? "" : (row.categories?.[y] ?? amount(y));
  }
}

/** An alarm has a usual `range`, and wear the `level` that it started from. */
function usualOf(event, feature) {
  const { range, usual } = event?.reasons?.find((each) => each.feature === feature) ?? {};
  if (range?.every(Number.isFinite)) {
    return { range, remark: `shaded: the usual ${range.map((each) => amount(each, 3)).join(" to ")}` };
  }
  if (event?.kind !== "drift" || !Number.isFinite(usual)) return {};
  return { level: usual, remark: `its trend; dashed: the usual ${amount(usual, 3)}` };
}

/** The means of the line's parts. */
function trendOf({ x, y }) {
  const parts = Array.from({ length: TREND_PARTS }, () => []);
  for (const i of x.keys()) if (Number.isFinite(y[i])) parts[Math.floor(x[i] * TREND_PARTS)]?.push(i);
  const means = (values) =>
    parts
      .filter((part) => part.length)
      .map((part) => part.reduce((sum, i) => sum + values[i], 0) / part.length);
  return { x: means(x), y: means(y) };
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
