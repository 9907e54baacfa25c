// One key's events, labels and lines on a common axis of time, with the selected stretch.

import { Chart } from "./chart.js";
import { clockOf } from "./clock.js";
import { button, el, fill } from "./dom.js";
import { colourOf, titleOf } from "./names.js";

export const CONCERNS = { drift: "#a15c00", silent: "#465061" }; // their lanes show only when in use
const LANES = { anomaly: "Alarms", drift: "Wear", silent: "Silent", class: "Answers", labels: "Labels" };
const [TICK_GAP, LETTER] = [95, 7.5]; // pixels

/** As a query: the features that lie behind an event, which its picture must have. */
export const behind = (event) => ({
  also: (event?.reasons ?? [])
    .slice(0, 2)
    .map((each) => each.feature)
    .join("\n"),
});

export class Timeline {
  /** `onMark` is given each event or label that is chosen. */
  constructor(signal, onMark) {
    this.onMark = onMark;
    this.chart = new Chart();
    [this.ruler, this.band, this.cursor] = [
      el("div.ruler"),
      el("div.band", { hidden: true }),
      el("div.cursor", { hidden: true }),
    ];
    this.lanes = Object.fromEntries(
      Object.entries(LANES).map(([lane, name]) => [
        lane,
        el("div.lane", { role: "group", "aria-label": name }),
      ]),
    );
    this.surface = el("div.surface", {}, this.band, this.cursor);
    const lanes = Object.entries(LANES).map(([lane, name]) =>
      el(
        "div.row",
        { hidden: lane in CONCERNS },
        el("span", { "aria-hidden": "true" }, name),
        this.lanes[lane],
      ),
    );
    this.element = el("div.timeline", {}, this.ruler, lanes, this.chart.element, this.surface);
    this.element.addEventListener("pointermove", (event) => this.point(this.timeAt(event.clientX)));
    this.element.addEventListener("pointerleave", () => this.point(null));
    window.addEventListener("resize", () => this.redraw(), { signal });
  }

  show(data, view = data.view) {
    this.data = data;
    this.clock = clockOf(data.axis);
    this.look(view);
  }

  look(view) {
    this.view = view;
    this.redraw();
  }

  select(selection) {
    this.selection = selection;
    this.band.hidden = !selection || !this.view;
    if (!this.band.hidden) Object.assign(this.band.style, this.extent(selection));
  }

  place = (t) => (t - this.view.start) / (this.view.end - this.view.start);

  timeAt(x) {
    const { left, width } = this.surface.getBoundingClientRect();
    return this.view
      ? this.view.start + Math.min(Math.max((x - left) / width, 0), 1) * (this.view.end - this.view.start)
      : null;
  }

  redraw() {
    if (!this.data) return;
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const ticks = this.clock.ticks(this.view, Math.max(this.surface.clientWidth / TICK_GAP, 2));
      const fits = ({ t, text }) => (1 - this.place(t)) * this.surface.clientWidth > LETTER * text.length;
      fill(
        this.ruler,
        ticks
          .filter(fits)
          .map(({ t, text }) => el("span", { style: { left: `${100 * this.place(t)}%` } }, text)),
      );
      for (const lane in CONCERNS) this.lanes[lane].parentElement.hidden = !this.data[lane].length;
      for (const lane in LANES)
        fill(
          this.lanes[lane],
          this.unlisted(lane),
          this.data[lane].map((mark) => this.mark(mark)),
        );
      this.select(this.selection);
      this.chart.draw(this.data, this.place, ticks, this.surface.clientWidth, this.selection);
      this.point(this.pointed ?? null);
    });
  }

  point(t) {
    this.pointed = t;
    this.cursor.hidden = t === null;
    this.chart.read(t);
    if (t === null) return;
    this.cursor.style.left = `${100 * this.place(t)}%`;
    fill(this.cursor, el(this.place(t) > 0.5 ? "span.before" : "span", {}, this.clock.moment(t)));
  }

  extent({ start, end }) {
    const left = Math.max(this.place(start), -0.003);
    const right = Math.min(this.place(end), 1.003);
    return { left: `${100 * left}%`, width: `${100 * Math.max(right - left, 0)}%` };
  }

  mark(mark) {
    if (mark.end < this.view.start || mark.start > this.view.end) return null;
    const isAlarm = mark.kind === "anomaly";
    const title = titleOf(mark);
    const own = isAlarm ? "#c0262d" : CONCERNS[mark.kind];
    const colour = own || colourOf(mark.kind ? mark.prediction : mark.label, this.data.normal);
    return button(el("bdi", {}, isAlarm && "▲ ", title, mark.acknowledged && " ✓"), () => this.onMark(mark), {
      class: `mark ${mark.kind ?? "label"}`,
      title: `${title}\n${this.clock.stretch(mark)}`,
      "data-id": mark.id ?? mark.start,
      tabindex: mark.kind && -1, // two keys go through the events
      style: { ...this.extent(mark), "--colour": colour },
    });
  }

  /** A view has only its latest events, and its first labels. */
  unlisted(lane) {
    const marks = this.data[lane];
    if (marks.length < this.data.mostMarks) return null;
    const rest =
      lane === "labels" ? { ...this.view, start: marks.at(-1).end } : { ...this.view, end: marks[0].start };
    return el("span.unlisted", { style: this.extent(rest) }, "Zoom in to see these");
  }
}
