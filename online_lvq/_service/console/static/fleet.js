// Every key, with what needs attention first.

import { ago } from "./clock.js";
import { button, el, empty, fill, meter, shortcuts, table } from "./dom.js";
import { STATUSES, badge, count, groupName, machineLink, stateOf } from "./names.js";
import { get, watch } from "./service.js";

const query = { search: "", status: "", page: 0 }; // kept while the user looks at a machine

export function fleetPage(_, signal) {
  const [total, tiles, list] = [el("p.muted"), el("div.tiles"), el("div")];
  const search = el("input", {
    type: "search",
    value: query.search,
    placeholder: "Search by machine, group or state",
    "aria-label": "Search",
    oninput: () => narrow({ search: search.value }),
  });
  let shown;
  const refresh = watch("keys", () => query, show, signal);
  shortcuts({ "/": () => search.focus() }, signal);

  function narrow(changes) {
    Object.assign(query, { page: 0 }, changes);
    refresh();
  }

  async function show(found) {
    const rows = found.rows.map((row) => ({ ...row, heard: ago(row.heard, found.now) }));
    const latest = JSON.stringify([rows, found.counts, found.keys, query]);
    if (shown === latest) return;
    search.hidden = tiles.hidden = !found.keys;
    const guide = found.keys ? null : await get("about").then(firstSteps, () => null);
    if (!found.keys && !guide) return;
    shown = latest;
    fill(total, count(found.keys, "machine"));
    fill(
      tiles,
      Object.keys(STATUSES).map((status) => tile(status, found.counts[status])),
    );
    fill(
      list,
      guide ??
        (rows.length ? el("section.card", {}, machines(rows), pager(found)) : empty("No machine matches")),
    );
  }

  function tile(status, n) {
    const isOn = query.status === status;
    const properties = { class: `tile ${n ? status : ""}`, "aria-pressed": String(isOn), "data-id": status };
    return button(
      [el("b", {}, n.toLocaleString("en")), badge(status)],
      () => narrow({ status: isOn ? "" : status }),
      properties,
    );
  }

  function pager({ page, pageSize, found }) {
    const [first, last] = [page * pageSize + 1, Math.min((page + 1) * pageSize, found)];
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
    badge(row.status),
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

function firstSteps({ broker, topics, example }) {
  return empty(
    "No machine has sent a reading yet",
    el("p", {}, "The service listens at ", el("code", {}, broker), " to these topics:"),
    el(
      "ul",
      {},
      topics.map((topic) => el("li", {}, el("code", {}, topic))),
    ),
    el("p", {}, "Send a first reading, and its machine will appear here:"),
    el("pre", {}, example),
  );
}
