// Keys, classes and groups arrive as tags, which are JSON text (wire.py).

import { el } from "./dom.js";

const COLOURS = ["#7c3aed", "#b45309", "#0e7490", "#be185d", "#4d7c0f", "#4338ca", "#9a3412", "#0369a1"];
export const STATUSES = {
  alarm: ["▲", "Alarm"],
  silent: ["○", "Silent"],
  fault: ["◆", "Fault"],
  wear: ["↗", "Wear"],
  muted: ["‖", "Muted"],
  unnamed: ["?", "To name"],
  ok: ["✓", "No problem"],
};

export const nameOf = (tag) => (tag.startsWith('"') ? JSON.parse(tag) : tag);

export const named = (tag) => el("bdi.name", { title: nameOf(tag) }, nameOf(tag));

export const groupName = (tag) => (tag === null ? "Default group" : named(tag));

/** What was typed means a known name if it reads like one, so that typing 1 finds the class 1. */
export function tagOf(typed, known) {
  const plain = (text) => text.trim().normalize();
  return known.find((tag) => plain(nameOf(tag)) === plain(typed)) ?? JSON.stringify(plain(typed));
}

export function colourOf(tag, normal) {
  if (normal.includes(tag)) return "#3f7a5e";
  return COLOURS[
    [...tag].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 9973, 0) % COLOURS.length
  ];
}

/** The `place` may have an `event`, or a `start` and an `end`. */
export function machineLink(key, place = {}) {
  const href = `#/machine?${new URLSearchParams({ key, ...place })}`;
  return el("a", { href, "data-id": href }, named(key));
}

/** Of the whole machine, and not of one channel. */
export const isSilence = (mark) => mark.kind === "silent" && !mark.reasons.length;

/** Of an event or a label. */
export function titleOf(mark) {
  if (mark.kind === "drift") return "Slow wear";
  if (mark.kind === "silent") return isSilence(mark) ? "No readings" : "Channel missing";
  const name = mark.kind === "class" ? mark.prediction : (mark.label ?? mark.name);
  return name === null ? "Unnamed alarm" : nameOf(name);
}

export function badge(status) {
  const [sign, text] = STATUSES[status];
  return el(`span.badge.is-${status}`, {}, el("i", { "aria-hidden": "true" }, sign), text);
}

export function stateOf(row) {
  if (row.state !== null) return named(row.state);
  return el("span.muted", {}, row.status === "alarm" ? "unnamed alarm" : "not known");
}

export const count = (n, noun, plural = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : plural}`;

export function amount(value, digits = 4) {
  if (typeof value !== "number") return value ?? "–";
  const rounded = Number(value.toPrecision(Math.abs(value) >= 100 ? digits + 2 : digits));
  return rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7)
    ? rounded.toExponential()
    : String(rounded);
}
