// What needs a person. Each entry leaves the list once it is acknowledged, labelled or muted.

import { acknowledge, mute } from "./actions.js";
import { clockOf } from "./clock.js";
import { button, el, empty, fill, ifChanged } from "./dom.js";
import { firstSteps } from "./fleet.js";
import { badge, count, machineLink, titleOf } from "./names.js";
import { watch } from "./service.js";

const BADGES = { anomaly: "alarm", class: "fault", drift: "wear", silent: "silent" };

export function attentionPage(_, signal) {
  const total = el("p.muted");
  const all = el("div.actions");
  const list = el("div", {}, el("p.muted", {}, "Loading…"));
  const refresh = watch("attention", () => ({}), ifChanged(show), signal);
  const act = (text, id, action) =>
    button(text, () => action().then(refresh), { "data-id": `${text} ${id}` });

  function show({ rows, found, latest, keys }) {
    const rest = found > rows.length && `, of which the first ${rows.length} are shown`;
    const everything = () =>
      acknowledge(`Acknowledge all ${found.toLocaleString("en")}`, { through: latest });
    fill(total, found > 0 && [count(found, "thing needs", "things need"), " a person", rest]);
    fill(all, found > 1 && act("Acknowledge all", "", everything));
    if (!keys) fill(list, firstSteps());
    else if (found) fill(list, el("ul.card.troubles", {}, rows.map(entry)));
    else fill(list, nothing(keys));
  }

  function entry(event) {
    const { id, key, ongoing, sentence } = event;
    const clock = clockOf(event.axis);
    const when = ongoing ? `Going on since ${clock.moment(event.start)}` : `Ended: ${clock.stretch(event)}`;
    const title = el("bdi", {}, titleOf(event));
    return el(
      "li",
      {},
      el(
        "div",
        {},
        el("h2", {}, badge(BADGES[event.kind]), machineLink(key, { event: id }), title),
        sentence ? el("p", {}, el("bdi", {}, sentence)) : null,
        el("p.muted", {}, when, event.count > 1 && `. It has come ${event.count} times`),
      ),
      el(
        "div.actions",
        {},
        act("Acknowledge", id, () => acknowledge(title.cloneNode(true), { event: id })),
        act("Mute", id, () => mute(key)),
      ),
    );
  }

  return [el("div.heading", {}, el("div", {}, el("h1", {}, "To do"), total), all), list];
}

function nothing(keys) {
  const fleet = el("a", { href: "#/fleet" }, count(keys, "machine"));
  return empty("Nothing needs you now", el("p", {}, "The fleet has ", fleet, "."));
}
