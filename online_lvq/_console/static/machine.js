// One key: its timeline, and labelling a stretch of it.

import { ago } from "./clock.js";
import { button, el, empty, fill, notify, shortcuts } from "./dom.js";
import { stateOf } from "./fleet.js";
import { attachGestures } from "./gestures.js";
import { badge, groupName, nameOf, named } from "./names.js";
import { Picker } from "./picker.js";
import { describe } from "./selection.js";
import { change, get, watch } from "./service.js";
import { Timeline } from "./timeline.js";

const HELP = [
  ["Drag", "select a stretch"],
  ["Wheel, + −", "zoom"],
  ["← →", "pan, or drag the ruler"],
  ["P N", "previous and next event"],
  ["Home End", "all, and the latest"],
  ["Shift ← →", "select, and move its end"],
  ["[ ]", "move its start"],
  ["1 to 9, L", "choose or type a class"],
];
const SETTLE = 150; // milliseconds after a move, before its data is fetched

export function machinePage(query, signal) {
  const key = query.get("key") ?? '""';
  // While `live`, the view follows the latest reading.
  let [live, features, selection, isDragging, settling] = [true, null, null, false, null];
  const timeline = new Timeline(signal, select);
  const picker = new Picker(label);
  const [facts, range, note, chooser, details, extras] = ["div.facts", "b", "span.muted", "div.options", "div", "div.extras"].map((tag) => el(tag));
  const liveButton = button("Live", () => showLatest(), { title: "Follow the latest reading (End)" });
  const editor = el("div.editor", { hidden: true }, button("×", () => select(null), { class: "close", "aria-label": "Clear the selection" }), details, picker.element, extras);
  const help = el("div", {}, el("h2", {}, "Teach the fleet"), el("p.muted", {}, "Drag across a stretch to label it. Select an event to see why, or a label to change it."), el("dl.keys", {}, HELP.map(([keys, use]) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, use)])));
  const tool = (text, title, action) => button(text, action, { title, "aria-label": title });
  const toolbar = el(
    "div.toolbar",
    {},
    el("div.joined", {}, tool("‹ Event", "Previous event", () => jump("back")), tool("Event ›", "Next event", () => jump("on"))),
    el("div.joined", {}, tool("←", "Earlier", () => pan(-1)), tool("−", "Zoom out", () => zoom(2)), tool("+", "Zoom in", () => zoom(0.5)), tool("→", "Later", () => pan(1))),
    el("div.joined", {}, tool("All", "Show all", showAll), liveButton),
    el("details.menu", {}, el("summary", {}, "Channels"), chooser),
  );
  const content = el("div.split", {}, el("section.card", {}, toolbar, el("p.range", {}, range, note), timeline.element), el("aside.card", { "aria-label": "Selection" }, help, editor));
  const body = el("div", {}, el("p.muted", {}, "Loading…"));
  const refresh = watch("timeline", request, show, signal, (error) => fill(body, empty(error.message)));

  const length = () => timeline.view.end - timeline.view.start;

  function request() {
    const place = !timeline.view ? {} : live ? { length: length() } : timeline.view;
    return { key, ...place, ...(features && { features: features.join("\n") }) };
  }

  function show(data) {
    const { condition } = data;
    const fact = (name, value) => el("span", {}, el("span.muted", {}, `${name} `), value);
    fill(facts, badge(condition.status), fact("State", stateOf(condition)), fact("Group", groupName(condition.group)), fact("Last heard", ago(condition.heard, data.now)));
    if (!data.axis) return fill(body, empty("The history has nothing of this machine yet"));
    if (isDragging) return;
    const isFirst = !timeline.view;
    if (!content.isConnected) fill(body, content);
    timeline.show(data, live && !settling ? data.view : timeline.view);
    showRange();
    showChooser(data);
    const fresh = selection?.kind && data[selection.kind].find((event) => event.id === selection.id);
    if (fresh) select(fresh);
    if (isFirst) picker.load(key);
    if (isFirst && (condition.status === "alarm" || condition.unnamed)) get("alarm", { key }).then(({ event }) => event && !selection && reveal(event), () => {});
  }

  function showRange() {
    fill(range, timeline.clock.stretch(timeline.view));
    fill(note, timeline.clock.zone, timeline.data.thinned && ". Lines are thinned; zoom in for every sample");
    liveButton.setAttribute("aria-pressed", String(live));
  }

  function showChooser({ features: all, lines, mostShown }) {
    const drawn = lines.map((line) => line.feature);
    if (chooser.dataset.shows === (chooser.dataset.shows = JSON.stringify([all, drawn]))) return;
    const option = (tag) => {
      const isOn = drawn.includes(tag);
      const onchange = ({ target }) => showFeature(tag, target.checked);
      return el("label.check", {}, el("input", { type: "checkbox", checked: isOn, disabled: !isOn && drawn.length >= mostShown, "data-id": tag, onchange }), named(tag));
    };
    fill(chooser, all.map(option));
  }

  function showFeature(tag, isOn = true) {
    const others = (features ?? timeline.data.lines.map((line) => line.feature)).filter((each) => each !== tag);
    features = isOn ? [tag, ...others] : others;
    refresh();
  }

  /** Put the time `t` so far across a view of this length, as nearly as the history allows. */
  function move({ t, share, length }) {
    const { first, last, step } = timeline.data.axis;
    length = Math.min(Math.max(length, 4 * step, 1e-13 * Math.abs(last)), Math.max(2 * (last - first), 100 * step));
    const end = Math.max(Math.min(t + (1 - share) * length, last), Math.min(first + length / 2, last));
    live = end === last;
    timeline.look({ start: end - length, end });
    showRange();
    clearTimeout(settling);
    settling = setTimeout(() => {
      settling = null;
      refresh();
    }, SETTLE);
  }

  function zoom(factor) {
    const middle = selection && (selection.start + selection.end) / 2;
    const share = selection && Math.abs(timeline.place(middle) - 0.5) <= 0.5 ? timeline.place(middle) : live ? 1 : 0.5;
    move({ t: timeline.view.start + share * length(), share, length: factor * length() });
  }

  function pan(direction) {
    move({ t: timeline.view.start + (direction * length()) / 4, share: 0, length: length() });
  }

  function showLatest(wanted = length()) {
    move({ t: timeline.data.axis.last, share: 1, length: wanted });
  }

  function showAll() {
    showLatest(timeline.data.axis.last - timeline.data.axis.first);
  }

  async function jump(direction) {
    const from = selection?.kind ? { at: selection.start, id: selection.id } : { at: timeline.view[direction === "back" ? "end" : "start"] };
    try {
      const { event } = await get("neighbour", { key, direction, ...from });
      if (event) reveal(event);
      else notify(`There is no ${direction === "back" ? "earlier" : "later"} event.`);
    } catch (error) {
      notify(error.message, true);
    }
  }

  function reveal(event) {
    const own = event.end - event.start;
    if (event.start < timeline.view.start || event.end > timeline.view.end || own < length() / 100) {
      move({ t: event.start + own / 2, share: 0.5, length: Math.max(3 * own, 100 * timeline.data.axis.step) });
    }
    select(event);
  }

  function select(chosen) {
    timeline.select((selection = chosen));
    [help.hidden, editor.hidden] = [Boolean(chosen), !chosen];
    if (!chosen) return;
    const isLabelled = timeline.data.labels.some((each) => each.start <= chosen.end && chosen.start <= each.end);
    const isUnnamed = chosen.kind === "anomaly" && chosen.prediction === null && chosen.label === null;
    fill(details, describe(chosen, timeline, showFeature));
    fill(extras, isLabelled && button("Take back the label", () => label(null), { "data-id": "back" }), isUnnamed && !chosen.ongoing && button("Dismiss", () => apply("dismiss"), { "data-id": "dismiss" }));
  }

  function moveEdge(edge, direction) {
    const third = length() / 3;
    if (!selection) return select({ start: timeline.view.start + third, end: timeline.view.end - third });
    const moved = { start: selection.start, end: selection.end, [edge]: selection[edge] + (direction * length()) / 50 };
    if (moved.start < moved.end) select(moved);
  }

  function label(tag, normal = false) {
    return apply("label", { label: tag, normal });
  }

  async function apply(name, more) {
    if (!selection || !(await change(name, { key, start: selection.start, end: selection.end, ...more }))) return false;
    select(null);
    refresh();
    picker.load(key);
    return true;
  }

  attachGestures(timeline, {
    move,
    select(stretch, hasEnded) {
      isDragging = !hasEnded;
      if (hasEnded) select(stretch);
      else timeline.select(stretch);
    },
  });
  const sideways = (direction) => (event) => (event.shiftKey ? moveEdge("end", direction) : pan(direction));
  const actions = {
    ...picker.shortcuts,
    ArrowLeft: sideways(-1),
    ArrowRight: sideways(1),
    "[": () => moveEdge("start", -1),
    "]": () => moveEdge("start", 1),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    p: () => jump("back"),
    n: () => jump("on"),
    Home: showAll,
    End: () => showLatest(),
    Escape: () => select(null),
  };
  shortcuts(actions, signal, () => content.isConnected);
  return [el("div.heading", {}, el("h1", { title: nameOf(key) }, named(key)), facts), body];
}
