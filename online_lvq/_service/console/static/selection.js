// The panel beside a timeline: the selected stretch, event or label, and labelling it.

import { acknowledge } from "./actions.js";
import { wallTime } from "./clock.js";
import { button, el, fill } from "./dom.js";
import { amount, count, isSilence, named, titleOf } from "./names.js";
import { Picker } from "./picker.js";
import { change } from "./service.js";
import { CONCERNS } from "./timeline.js";

const HELP = {
  "Wheel, + −": "zoom",
  "← →": "pan, or drag the ruler",
  "P N": "previous and next event",
  "Home End": "all, and the latest",
  "Shift ← →": "select, and move its end",
  "[ ]": "move its start",
  "1 to 9, L": "choose or type a class",
};

/** An event stays the same while it grows. */
const isSame = (a, b) => (a?.kind ? a.id === b?.id : a === b);

export class SelectionPanel {
  /** `onChange` asks for the timeline again. `showFeature` adds a feature to the chart. */
  constructor(key, timeline, onChange, showFeature, signal) {
    Object.assign(this, {
      key,
      timeline,
      onChange,
      showFeature,
      details: el("div.details"),
      extras: el("div.extras"),
    });
    this.picker = new Picker((fields) => this.apply("label", fields), signal);
    const close = button("×", () => this.select(null), {
      class: "close",
      "aria-label": "Clear the selection",
    });
    this.editor = el("div.editor", { hidden: true }, close, this.details, this.picker.element, this.extras);
    const keys = Object.entries(HELP).map(([keys, use]) => [
      el("dt", {}, el("kbd", {}, keys)),
      el("dd", {}, use),
    ]);
    const advice = "Drag across a stretch to label it. Select an event to see why, or a label to change it.";
    this.help = el(
      "div",
      {},
      el("h2", {}, "Teach the fleet"),
      el("p.muted", {}, advice),
      el("dl.keys", {}, keys),
    );
    this.element = el("aside.card", { "aria-label": "Selection" }, this.help, this.editor);
  }

  get shortcuts() {
    const [left, right] = [-1, 1].map((direction) => () => this.moveEdge("start", direction));
    return { ...this.picker.shortcuts, "[": left, "]": right, Escape: () => this.select(null) };
  }

  select(chosen) {
    const before = this.chosen;
    this.chosen = chosen;
    this.timeline.select(chosen);
    if (!isSame(chosen, before)) this.picker.clear();
    if (chosen?.kind || before?.kind) this.timeline.redraw();
    this.help.hidden = Boolean(chosen);
    this.editor.hidden = !chosen;
    if (!chosen || JSON.stringify(chosen) === JSON.stringify(before)) return;
    if (chosen.kind && !isSame(chosen, before)) this.onChange();
    // On a narrow screen the panel lies over the lower part of the page.
    if (
      !before &&
      this.element.offsetWidth > this.timeline.element.offsetWidth &&
      this.timeline.element.getBoundingClientRect().top > innerHeight / 3
    )
      this.timeline.element.scrollIntoView();
    const isLabelled = this.timeline.data.labels.some(
      (each) => each.start <= chosen.end && chosen.start <= each.end,
    );
    const isUnnamed = chosen.kind === "anomaly" && chosen.name === null && chosen.label === null;
    const action = (text, name, more) => button(text, () => this.apply(name, more), { "data-id": name });
    const isOpen = chosen.kind && chosen.kind !== "class" && !chosen.acknowledged;
    const answer = () =>
      acknowledge(el("bdi", {}, titleOf(chosen)), { event: chosen.id }).then(this.onChange);
    this.picker.element.hidden = isSilence(chosen);
    fill(this.details, this.describe(chosen));
    fill(
      this.extras,
      (isLabelled || chosen.label) && action("Take back the label", "label", { label: null }),
      isUnnamed && !chosen.ongoing && action("Dismiss", "dismiss"),
      isOpen && button("Acknowledge", answer, { "data-id": "acknowledge" }),
    );
  }

  /** An event that is going on grows. */
  follow(data) {
    const fresh = data[this.chosen?.kind]?.find((event) => event.id === this.chosen.id);
    if (fresh) this.select(fresh);
  }

  /** With no selection, the middle of the view becomes one. */
  moveEdge(edge, direction) {
    const { start, end } = this.timeline.view;
    if (!this.chosen) return this.select({ start: (2 * start + end) / 3, end: (start + 2 * end) / 3 });
    const moved = { start: this.chosen.start, end: this.chosen.end };
    moved[edge] += (direction * (end - start)) / 50;
    if (moved.start < moved.end) this.select(moved);
  }

  async apply(name, more) {
    const { key, chosen } = this;
    if (!chosen || !(await change(name, { key, start: chosen.start, end: chosen.end, ...more })))
      return false;
    if (isSame(chosen, this.chosen)) this.select(null); // the user may have gone on meanwhile
    this.onChange();
    return true;
  }

  describe(chosen) {
    const { kind, label, prediction, name, samples, ongoing, confidence, sentence, acknowledged, note } =
      chosen;
    const { clock } = this.timeline;
    const kinds = { anomaly: "Alarm", class: "Answer", drift: "Warning", silent: "Warning" };
    const what = kinds[kind] ?? (samples ? "Label" : "Selection");
    const isRenamed = kind === "anomaly" && (label ?? name) !== prediction;
    const isCorrected = isRenamed && prediction !== null;
    return [
      el("p.eyebrow", {}, what, ongoing && " · going on"),
      el("h2", {}, kind || samples ? el("bdi", {}, titleOf(chosen)) : "What happened here?"),
      el(
        "p.muted",
        {},
        ongoing && isSilence(chosen) ? `Since ${clock.moment(chosen.start)}` : clock.stretch(chosen),
      ),
      samples && el("p", {}, count(samples, this.timeline.data.axis.window ? "window" : "reading")),
      sentence ? el("p", {}, el("bdi", {}, sentence)) : null,
      acknowledged &&
        el("p.note", {}, `Acknowledged ${wallTime(acknowledged)}`, note && ": ", el("bdi", {}, note)),
      isCorrected && el("p.muted", {}, "At first it was taken for ", named(prediction), "."),
      kind &&
        !(kind in CONCERNS) &&
        !isRenamed &&
        el(
          "p",
          {},
          `Confidence ${Math.round(100 * confidence)}%`,
          kind === "class" && label && [". Labelled as ", named(label)],
        ),
      kind && !isSilence(chosen) && this.reasons(chosen),
    ];
  }

  reasons({ kind, reasons }) {
    if (!reasons.length) return el("p.muted", {}, "No feature set it apart from another class.");
    const row = ({ feature, value, usual }) => {
      const properties = { class: "link", title: "Show in the chart", "data-id": feature };
      const name = button(named(feature), () => this.showFeature(feature), properties);
      const differs = typeof value === "number" && typeof usual === "number" && value !== usual;
      const was = el("b", {}, differs && (value > usual ? "↑ " : "↓ "), amount(value));
      return el(
        "tr",
        {},
        [name, was, amount(usual)].map((cell) => el("td", {}, cell)),
      );
    };
    const headings = ["Why", "Was", kind === "class" ? "Otherwise" : "Usual"];
    const head = el(
      "tr",
      {},
      headings.map((text) => el("th", { scope: "col" }, text)),
    );
    return el("table.reasons", {}, el("thead", {}, head), el("tbody", {}, reasons.map(row)));
  }
}
