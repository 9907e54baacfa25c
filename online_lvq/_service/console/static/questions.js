// The stretches most worth a label, one at a time.

import { button, el, empty, fill, shortcuts } from "./dom.js";
import { count, machineLink } from "./names.js";
import { Picker } from "./picker.js";
import { change, get } from "./service.js";
import { behind, Timeline } from "./timeline.js";

const [CONTEXT, RETRY] = [1.5, 5]; // the stretch's lengths to either side of it, and seconds
const MOST_MACHINES = 8; // that are listed for one kind of alarm

function kind({ count: n, keys }) {
  const links = keys.slice(0, MOST_MACHINES).map((key, i) => [i ? ", " : "", machineLink(key)]);
  const rest = keys.length > MOST_MACHINES && ` and ${keys.length - MOST_MACHINES} more`;
  const where = `It has come ${n} times, on ${count(keys.length, "machine")}: `;
  return el("p", {}, where, links, rest, ". One answer settles them all.");
}

export function questionsPage(_, signal) {
  let question = null;
  const timeline = new Timeline(signal, () => {});
  const picker = new Picker((fields) => answer("label", fields), signal);
  const [body, about, range] = [
    el("div", {}, el("p.muted", {}, "Loading…")),
    el("div.details"),
    el("p.range"),
  ];
  const skip = button([el("kbd", { "aria-hidden": "true" }, "S"), "Skip"], () => answer("dismiss"), {
    title: "It will not be asked again",
  });
  const content = el(
    "div.split.asking",
    {},
    el("section.card", {}, range, timeline.element),
    el("aside.card", {}, about, picker.element, el("div.extras", {}, skip)),
  );

  // Each answer changes what is worth asking, so only the first question is ever used.
  async function next() {
    if (signal.aborted) return;
    try {
      const found = await get("question");
      if (found.question) return await show(found.question);
      fill(body, empty("Nothing to ask for now", el("p", {}, "Questions appear here as readings arrive.")));
      setTimeout(next, 1000 * Math.max(found.rest, RETRY));
    } catch (error) {
      fill(body, empty(error.message));
      setTimeout(next, 1000 * RETRY);
    }
  }

  async function show(asked) {
    const { key, start, end, reason } = asked;
    const query = { key, start, end, context: CONTEXT };
    picker.follow(key);
    let data = await get("timeline", query);
    const alarm = data.anomaly.find((event) => event.start <= end && start <= event.end);
    if (alarm) data = await get("timeline", { ...query, ...behind(alarm) });
    if (!content.isConnected) fill(body, content);
    timeline.show(data);
    question = asked;
    timeline.select({ ...alarm, start, end });
    fill(range, el("b", {}, machineLink(key, data.view)), el("span.muted", {}, timeline.clock.zone));
    fill(
      about,
      el("p.eyebrow", {}, "What happened here?"),
      el("h2", {}, reason),
      el("p.muted", {}, timeline.clock.stretch(asked)),
      alarm && el("p", {}, el("bdi", {}, alarm.sentence)),
      asked.count > 1 && kind(asked),
    );
  }

  async function answer(name, more) {
    if (!question || !(await change(name, { ...question, ...more }))) return false;
    question = null;
    picker.clear();
    next();
    return true;
  }

  shortcuts({ ...picker.shortcuts, s: (event) => event.repeat || answer("dismiss") }, signal);
  next();
  const purpose = el("p.muted", {}, "The stretch whose label would teach the fleet most.");
  return [el("div.heading", {}, el("div", {}, el("h1", {}, "Questions"), purpose)), body];
}
