// What is said about the selected stretch, event or label.

import { button, el } from "./dom.js";
import { amount, count, named } from "./names.js";
import { titleOf } from "./timeline.js";

/** `showFeature` adds a feature to the chart. */
export function describe(selection, timeline, showFeature) {
  const { kind, label, samples, ongoing } = selection;
  const what = { anomaly: "Alarm", class: "Answer" }[kind] ?? (samples ? "Label" : "Selection");
  return [
    el("p.eyebrow", {}, what, ongoing && " · going on"),
    el("h2", {}, kind || samples ? el("bdi", {}, titleOf(selection)) : "What happened here?"),
    el("p.muted", {}, timeline.clock.stretch(selection)),
    samples && el("p", {}, count(samples, timeline.data.axis.window ? "window" : "reading")),
    kind && el("p", {}, `Confidence ${Math.round(100 * selection.confidence)}%`, label !== null && [". Labelled as ", named(label)]),
    kind && reasons(selection, showFeature),
  ];
}

function reasons({ kind, reasons }, showFeature) {
  if (!reasons.length) return el("p.muted", {}, "No feature set it apart from another class.");
  const row = ({ feature, value, usual }) => {
    const isNumber = typeof value === "number" && typeof usual === "number" && value !== usual;
    const name = button(named(feature), () => showFeature(feature), { class: "link", title: "Show in the chart", "data-id": feature });
    const sign = isNumber && (value > usual ? "↑ " : "↓ ");
    return el("tr", {}, el("td", {}, name), el("td", {}, el("b", {}, sign, amount(value))), el("td", {}, amount(usual)));
  };
  const headings = ["Why", "Was", kind === "anomaly" ? "Usual" : "Otherwise"].map((text) => el("th", { scope: "col" }, text));
  return el("table.reasons", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, reasons.map(row)));
}
