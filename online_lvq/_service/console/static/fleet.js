// Every key, with what needs attention first.

import { ago, wallTime } from "./clock.js";
import { button, el, empty, fill, ifChanged, keepInAddress, meter, shortcuts, table } from "./dom.js";
import { badge, count, groupName, machineLink, STATUSES, stateOf } from "./names.js";
import { get, watch } from "./service.js";

export function fleetPage(address, signal) {
  const query = { search: "", status: "", page: "", ...Object.fromEntries(address) };
  const total = el("p.muted");
  const tiles = el("div.tiles");
  const list = el("div");
  const search = el("input", {
    type: "search",
    value: query.search,
    placeholder: "Search by machine, group or state",
    "aria-label": "Search",
    oninput: () => narrow({ search: search.value }),
  });
  const draw = ifChanged(show);
  const refresh = watch("keys", () => ({ ...query, page: query.page || 0 }), update, signal);
  shortcuts({ "/": () => search.focus() }, signal);

  function narrow(changes) {
    keepInAddress(Object.assign(query, { page: "" }, changes));
    refresh();
  }

  function update({ now, rows, ...found }) {
    draw({ ...found, query, rows: rows.map((row) => ({ ...row, heard: ago(row.heard, now) })) });
  }

  function show(found) {
    search.hidden = !found.keys;
    tiles.hidden = !found.keys;
    fill(total, count(found.keys, "machine"));
    fill(
      tiles,
      Object.keys(STATUSES).map((status) => tile(status, found.counts[status])),
    );
    if (!found.keys) fill(list, firstSteps());
    else if (found.rows.length) fill(list, el("section.card", {}, machines(found.rows), pager(found)));
    else fill(list, empty("No machine matches"));
  }

  function tile(status, n) {
    const isOn = query.status === status;
    const properties = {
      class: n ? `tile is-${status}` : "tile",
      "aria-pressed": String(isOn),
      "data-id": status,
    };
    return button(
      [el("b", {}, n.toLocaleString("en")), badge(status)],
      () => narrow({ status: isOn ? "" : status }),
      properties,
    );
  }

  function pager({ page, pageSize, found }) {
    const first = page * pageSize + 1;
    const last = Math.min((page + 1) * pageSize, found);
    const turn = (text, step, disabled) =>
      button(text, () => narrow({ page: page + step }), { disabled, "data-id": text });
    const place = el("span.muted", {}, `${first} to ${last} of ${found.toLocaleString("en")}`);
    return (
      found > pageSize &&
      el("div.actions", {}, place, turn("Previous", -1, !page), turn("Next", 1, last === found))
    );
  }

  return [el("div.heading", {}, el("div", {}, el("h1", {}, "Fleet"), total), search), tiles, list];
}

function machines(rows) {
  const cells = (row) => [
    machineLink(row.key),
    [badge(row.status), row.mutedUntil && el("div.muted", {}, `until ${wallTime(row.mutedUntil)}`)],
    stateOf(row),
    row.confidence !== null && meter(row.confidence),
    [row.status === "alarm" && "going on", row.unnamed && `${row.unnamed} to name`]
      .filter(Boolean)
      .join(", ") || null,
    groupName(row.group),
    row.heard,
  ];
  return table(
    ["Machine", "Status", "State", "Confidence", "Alarms", "Group", "Last heard"],
    rows.map(cells),
  );
}

/** For a fleet that has no machine. */
export function firstSteps() {
  const steps = el("div.steps");
  const show = ({ broker, topics, example }) =>
    fill(
      steps,
      el("p", {}, "The service listens at ", el("code", {}, broker), " to these topics:"),
      el(
        "ul",
        {},
        topics.map((topic) => el("li", {}, el("code", {}, topic))),
      ),
      el(
        "p",
        {},
        "Send a first reading, and its machine will appear here. You can remove it again on its page.",
      ),
      el("pre", {}, example),
    );
  // A replay and the demo have no broker, and the frame tells of a service that is down.
  get("about").then(
    (about) => about.broker && show(about),
    () => {},
  );
  return empty("No machine has sent a reading yet", steps);
}
