// The lines of a timeline, one below the other, drawn by Plotly.

import { el, fill } from "./dom.js";
import { amount, named } from "./names.js";

const [ROW, TITLE, FOOT] = [88, 24, 6]; // pixels
const AXIS = {
  zeroline: false,
  ticklabelstandoff: 6,
  gridcolor: "#e9edf3",
  tickfont: { size: 11, color: "#566173" },
};
const LOWEST_SCORE = 0.05; // which a log scale needs
let plotly;

export function loadPlotly() {
  plotly ??= new Promise((resolve) => {
    const onerror = ({ target }) => setTimeout(() => target.replaceWith(script()), 2000);
    const script = () => el("script", { src: "plotly.js", onload: () => resolve(window.Plotly), onerror });
    document.head.append(script());
  });
  return plotly;
}

export class Chart {
  constructor(signal) {
    [this.plot, this.titles] = [el("div.plot", { "aria-hidden": "true" }), el("div.titles")];
    this.element = el("div.chart", {}, this.plot, this.titles);
    this.rows = [];
    loadPlotly().then((Plotly) => signal.addEventListener("abort", () => Plotly.purge(this.plot)));
  }

  /** `place` gives a time's share of the way across. */
  async draw({ lines, score }, place, ticks) {
    const rows = (this.rows = [...(score ? [{ ...score, isScore: true }] : []), ...lines]);
    const height = Math.max(rows.length, 1) * ROW;
    this.element.style.height = `${height}px`;
    this.readings = rows.map(() => el("output", { "aria-live": "off" }));
    const title = (row) =>
      row.isScore
        ? [el("bdi", {}, "Anomaly score"), el("small", {}, "alarm above 1")]
        : [named(row.feature), row.extremes.length > 0 && el("small", {}, "with its lowest and highest")];
    fill(
      this.titles,
      rows.map((row, i) => el("div", { style: { top: `${i * ROW}px` } }, title(row), this.readings[i])),
    );
    const Plotly = await loadPlotly();
    if (!this.element.isConnected) return;
    const gutter = parseFloat(getComputedStyle(this.element).getPropertyValue("--gutter"));
    const layout = {
      width: this.element.clientWidth,
      height,
      margin: { l: gutter, r: 0, t: 0, b: 0, autoexpand: false },
      font: { family: "inherit" },
      showlegend: false,
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      xaxis: { ...AXIS, range: [0, 1], tickvals: ticks.map(({ t }) => place(t)), showticklabels: false },
      shapes: score
        ? [{ type: "line", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: "#c0262d", width: 1, dash: "dash" } }]
        : [],
    };
    rows.forEach((row, i) => {
      const domain = [1 - ((i + 1) * ROW - FOOT) / height, 1 - (i * ROW + TITLE) / height];
      layout[`yaxis${i ? i + 1 : ""}`] = { ...AXIS, domain, ...scaleOf(row) };
    });
    await Plotly.react(
      this.plot,
      rows.flatMap((row, i) => [
        ...(row.extremes ?? []).map((each) => trace(each, "#a9c3ee", place, i)),
        trace(row, row.isScore ? "#c0262d" : "#1d63d8", place, i),
      ]),
      layout,
      { staticPlot: true },
    );
  }

  /** Show each line's value nearest to the time `t`. */
  read(t) {
    this.rows.forEach((row, i) => {
      const gaps = row.t.map((own, j) => (row.y[j] === null ? Infinity : Math.abs(own - t)));
      const y = t === null ? undefined : row.y[gaps.indexOf(Math.min(...gaps))];
      this.readings[i].textContent = y === undefined ? "" : (row.categories?.[y] ?? amount(y));
    });
  }
}

function trace({ t, y, isScore, categories }, color, place, i) {
  const isAlone = (j) => y[j - 1] == null && y[j + 1] == null;
  const hasDots = t.length < 80 || y.some((value, j) => value !== null && isAlone(j));
  return {
    x: t.map(place),
    y: isScore ? y.map((score) => (score === null ? null : Math.max(score, LOWEST_SCORE))) : y,
    yaxis: `y${i ? i + 1 : ""}`,
    mode: hasDots ? "lines+markers" : "lines",
    marker: { color, size: 4 },
    line: { color, width: 1.3, shape: categories ? "hv" : "linear" },
  };
}

function scaleOf({ y, isScore, categories }) {
  if (isScore) {
    const top = Math.log10(Math.max(3, ...y)) + 0.1;
    return {
      type: "log",
      range: [Math.log10(LOWEST_SCORE), top],
      dtick: Math.ceil(top / 2),
      exponentformat: "SI",
    };
  }
  if (!categories) return { nticks: 4, exponentformat: "SI" };
  // Plotly reads tags in a text, so these have to be escaped.
  const plain = (name) =>
    [...name]
      .slice(0, 7)
      .join("")
      .replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const shown = categories.length <= 4 ? categories : [];
  return { range: [-0.3, categories.length - 0.7], tickvals: [...shown.keys()], ticktext: shown.map(plain) };
}
