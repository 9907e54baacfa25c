// The top of a machine's page: how it is now, and what can be done to it.

import { mute, overhaul, remove, unmute } from "./actions.js";
import { ago, wallTime } from "./clock.js";
import { button, el, fill } from "./dom.js";
import { badge, groupName, nameOf, stateOf } from "./names.js";

/** `onChange` asks for the machine's condition again. */
export function machineHeader(key, onChange) {
  const facts = el("div.facts");
  const actions = el("div.actions");
  const act = (text, action) => button(text, () => action(key).then(onChange));
  const removal = button("Remove", async () => (await remove(key)) && location.replace("#/fleet"));
  const [muting, unmuting, overhauling] = [
    act("Mute", mute),
    act("End the mute", unmute),
    act("Overhauled", overhaul),
  ];

  function show({ condition, now }) {
    const known = {
      State: stateOf(condition),
      Group: groupName(condition.group),
      "Last heard": ago(condition.heard, now),
      ...(condition.mutedUntil && { "Muted until": wallTime(condition.mutedUntil) }),
    };
    const fact = ([name, value]) => el("span", {}, el("span.muted", {}, `${name} `), value);
    fill(facts, badge(condition.status), Object.entries(known).map(fact));
    muting.hidden = Boolean(condition.mutedUntil);
    unmuting.hidden = !condition.mutedUntil;
    if (!actions.children.length) fill(actions, muting, unmuting, overhauling, removal);
  }

  const title = el("h1", {}, el("bdi", {}, nameOf(key)));
  return { show, element: el("div.heading", {}, el("div", {}, title, facts), actions) };
}
