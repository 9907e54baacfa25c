// Each group's classes, changes to them, and downloads.

import { ask, button, el, empty, field, fill, form, ifChanged, meter, table } from "./dom.js";
import { count, groupName, named, nameOf, tagOf } from "./names.js";
import { change, get, watch } from "./service.js";

const DOWNLOADS = { "labels.csv": "Labels (CSV)", "events.csv": "Events (CSV)", "fleet.db": "Backup" };
const HEADINGS = ["Class", "Labels", "Recognised", "Confused with", "Normal", "Change"];

export function classesPage(_, signal) {
  let groups = [];
  let keys = [];
  const list = el("div", {}, el("p.muted", {}, "Loading…"));
  const keyOptions = el("datalist", { id: "keys" });
  const groupOptions = el("datalist", { id: "groups" });
  const refresh = watch("classes", () => ({}), ifChanged(show), signal);
  const options = (tags) => tags.map((tag) => el("option", { value: nameOf(tag) }));
  const groupTags = () => groups.map((each) => each.group).filter(Boolean);

  function show(found) {
    groups = found.groups;
    mover.hidden = !found.shared || !groups.length;
    fill(groupOptions, options(groupTags()));
    fill(
      list,
      groups.length
        ? groups.map((group) => card(group, found.shared))
        : empty(
            "No classes yet",
            el("p", {}, "They appear once a machine has sent readings, and you have labelled some."),
          ),
    );
  }

  function card({ group, keys, classes }, shared) {
    const title = el(
      "h2",
      {},
      shared ? groupName(group) : "All machines",
      el("small.muted", {}, count(keys, "machine"), !shared && ", each with its own model"),
    );
    return el(
      "section.card",
      {},
      title,
      classes.length
        ? table(
            HEADINGS,
            classes.map((each) => row(each, group)),
          )
        : el("p.muted", {}, "Nothing in this group has a label yet."),
    );
  }

  function row({ label, normal, labels, samples, right, unanswered, mistakes }, group) {
    const share = (n) => el("span.muted", {}, ` ${Math.round((100 * n) / samples)}%`);
    const confusions = [
      ...mistakes.map(([other, n]) => [named(other), share(n)]),
      ...(unanswered ? [[el("i", {}, "no answer"), share(unanswered)]] : []),
    ];
    const onchange = () => apply("normal", { label, normal: !normal });
    return [
      el("b", {}, named(label)),
      [labels.toLocaleString("en"), el("span.muted", {}, ` on ${count(samples, "sample")}`)],
      samples > 0 && meter(right / samples),
      confusions.map((each) => el("div", {}, each)),
      el(
        "label.check",
        {},
        el("input", {
          type: "checkbox",
          checked: normal,
          onchange,
          "aria-label": `${nameOf(label)} is normal`,
          "data-id": `normal ${group} ${label}`,
        }),
      ),
      button("Rename or merge", () => rename(label), { "data-id": `rename ${group} ${label}` }),
    ];
  }

  async function apply(name, body) {
    const done = await change(name, body);
    show({ groups, shared: !mover.hidden }); // so that a box that was ticked in vain is put back
    refresh();
    return done;
  }

  async function rename(old) {
    const others = [...new Set(groups.flatMap((group) => group.classes.map((each) => each.label)))].filter(
      (tag) => tag !== old,
    );
    const input = el("input", { required: true, maxlength: 200, list: "others", dir: "auto" });
    const content = [
      el("h2", {}, "Rename ", named(old)),
      el("p.muted", {}, "This holds in every group. To merge it into another class, give that one's name."),
      field("New name", input),
      el("datalist", { id: "others" }, options(others)),
    ];
    if (await ask(content, "Rename")) apply("rename", { old, new: tagOf(input.value, others) });
  }

  async function suggestKeys() {
    const { rows } = await get("keys", { search: key.value }).catch(() => ({ rows: [] }));
    keys = rows.map((each) => each.key);
    fill(keyOptions, options(keys));
  }

  async function move() {
    await suggestKeys();
    const target = group.value.trim() ? tagOf(group.value, groupTags()) : null;
    if (await apply("move", { key: tagOf(key.value, keys), group: target })) moving.reset();
  }

  const key = el("input", {
    required: true,
    list: "keys",
    dir: "auto",
    oninput: suggestKeys,
    onfocus: suggestKeys,
  });
  const group = el("input", { maxlength: 200, list: "groups", dir: "auto", placeholder: "Default group" });
  const moving = form(
    move,
    el(
      "div.inline",
      {},
      field("Machine", key),
      field("To the group", group),
      el("button.primary", {}, "Move"),
    ),
    keyOptions,
    groupOptions,
  );
  const mover = el(
    "section.card",
    { hidden: true },
    el("h2", {}, "Move a machine"),
    el(
      "p.muted",
      {},
      "The machines of a group share one model. A machine's labels move with it. Type a new name to start a group.",
    ),
    moving,
  );
  const downloads = Object.entries(DOWNLOADS).map(([name, text]) =>
    el("a.button", { href: `download/${name}`, download: true }, "↓ ", text),
  );
  const purpose = el(
    "p.muted",
    {},
    "Each class is judged by the answers that were given before its labels came.",
  );
  return [
    el("div.heading", {}, el("div", {}, el("h1", {}, "Classes"), purpose), el("div.actions", {}, downloads)),
    list,
    mover,
  ];
}
