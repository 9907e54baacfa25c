// What a person can do about an event or a machine. Each resolves to whether it was done.

import { asLocalInput } from "./clock.js";
import { ask, button, el, field } from "./dom.js";
import { named } from "./names.js";
import { change } from "./service.js";

const HOUR = 3_600_000; // milliseconds
const LENGTHS = { "1 hour": HOUR, "8 hours": 8 * HOUR, "1 day": 24 * HOUR, "1 week": 7 * 24 * HOUR };

/** `which` names an `event`, or the one `through` which all are meant. */
export async function acknowledge(title, which) {
  const note = el("input", { maxlength: 1000, dir: "auto" });
  const content = [el("h2", {}, title), field("A note, if you like", note)];
  return (await ask(content, "Acknowledge")) && change("acknowledge", { ...which, note: note.value });
}

export async function mute(key) {
  const until = el("input", {
    type: "datetime-local",
    required: true,
    min: asLocalInput(Date.now() + 60_000),
  });
  let length; // until a date is typed, which is ambiguous in the hour that summer time repeats
  const choose = (chosen) => {
    length = chosen;
    until.value = asLocalInput(Date.now() + length);
  };
  until.addEventListener("input", () => {
    length = null;
  });
  choose(HOUR);
  const content = [
    el("h2", {}, "Mute ", named(key)),
    el(
      "p.muted",
      {},
      "Its readings are still recorded. Nobody is told of them, and none is learned as normal.",
    ),
    el(
      "div.chips",
      {},
      Object.entries(LENGTHS).map(([text, each]) => button(text, () => choose(each))),
    ),
    field("Until", until),
  ];
  if (!(await ask(content, "Mute"))) return false;
  return change("mute", { key, seconds: (length ?? new Date(until.value) - Date.now()) / 1000 });
}

export const unmute = (key) => change("mute", { key, seconds: 0 });

export const overhaul = (key) => change("overhaul", { key });

export const remove = (key) => change("remove", { key });
