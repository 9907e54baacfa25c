// The page of one key.

import { ago } from "./clock.js";
import { button, el, empty, fill, notify, shortcuts } from "./dom.js";
import { fieldsCard } from "./fields.js";
import { attachGestures } from "./gestures.js";
import { badge, groupName, nameOf, named, stateOf } from "./names.js";
import { SelectionPanel } from "./selection.js";
import { get, watch } from "./service.js";
import { Timeline, behind } from "./timeline.js";
import { Viewport } from "./viewport.js";

export function machinePage(query, signal) {
  const key = query.get("key") ?? '""';
  let [features, offered] = [null, null];
  const timeline = new Timeline(signal, (mark) => panel.select(mark));
  const viewport = new Viewport(timeline, showRange, () => refresh());
  const panel = new SelectionPanel(key, timeline, () => refresh(), showFeature);

  const [facts, range, chooser] = [el("div.facts"), el("p.range"), el("div.options")];
  const tool = (text, title, action) => button(text, action, { title, "aria-label": title });
  const live = tool("Live", "Live: follow the latest reading", () => viewport.showLatest());
  const tools = [
    [tool("‹ Event", "Previous event", () => jump("back")), tool("Event ›", "Next event", () => jump("on"))],
    [
      tool("←", "Earlier", () => viewport.pan(-1)),
      tool("−", "Zoom out", () => viewport.zoom(2)),
      tool("+", "Zoom in", () => viewport.zoom(0.5)),
      tool("→", "Later", () => viewport.pan(1)),
    ],
    [tool("All", "All of the history", () => viewport.showAll()), live],
  ];
  const menu = el("details.menu", {}, el("summary", {}, "Channels"), chooser);
  const toolbar = el(
    "div.toolbar",
    {},
    tools.map((each) => el("div.joined", {}, each)),
    menu,
  );
  const content = el(
    "div.split",
    {},
    el("section.card", {}, toolbar, range, timeline.element),
    panel.element,
  );
  const body = el("div", {}, el("p.muted", {}, "Loading…"));

  const request = () => ({
    key,
    ...viewport.query,
    ...behind(panel.chosen),
    ...(features && { features: features.join("\n") }),
  });
  const refresh = watch("timeline", request, show, signal, (error) => fill(body, empty(error.message)));

  function show(data) {
    const [{ condition }, isFirst] = [data, !timeline.view];
    const known = {
      State: stateOf(condition),
      Group: groupName(condition.group),
      "Last heard": ago(condition.heard, data.now),
    };
    const fact = ([name, value]) => el("span", {}, el("span.muted", {}, `${name} `), value);
    fill(facts, badge(condition.status), Object.entries(known).map(fact));
    if (!data.axis) return fill(body, empty("The history has nothing of this machine yet"));
    if (!content.isConnected) fill(body, content);
    viewport.show(data);
    panel.follow(data);
    showChooser(data);
    if (!isFirst) return;
    // These can keep the service busy, so they wait until the chart has its scripts.
    timeline.chart.loaded.then(async () => {
      if (!panel.chosen && (condition.status === "alarm" || condition.unnamed)) await goTo("alarm");
      panel.picker.load(key);
    });
  }

  function showRange() {
    const { clock, view, data } = timeline;
    const thinned = data.thinned && ". Lines are thinned; zoom in for every sample";
    fill(range, el("b", {}, clock.stretch(view)), el("span.muted", {}, clock.zone, thinned));
    live.setAttribute("aria-pressed", String(viewport.isLive));
  }

  function showChooser({ features: all, lines, mostShown }) {
    const drawn = lines.map((line) => line.feature);
    if (offered === (offered = JSON.stringify([all, drawn]))) return;
    const option = (tag) => {
      const checked = drawn.includes(tag);
      const [disabled, onchange] = [!checked && drawn.length >= mostShown, () => showFeature(tag, !checked)];
      return el(
        "label.check",
        {},
        el("input", { type: "checkbox", checked, disabled, onchange, "data-id": tag }),
        named(tag),
      );
    };
    fill(chooser, all.map(option));
  }

  function showFeature(tag, isOn = true) {
    const others = (features ?? timeline.data.lines.map((line) => line.feature)).filter(
      (each) => each !== tag,
    );
    features = isOn ? [tag, ...others] : others;
    refresh();
  }

  function jump(direction) {
    const [{ kind, start, id }, isBack] = [panel.chosen ?? {}, direction === "back"];
    const from = kind ? { at: start, id } : { at: timeline.view[isBack ? "end" : "start"] };
    goTo("neighbour", { direction, ...from }, `There is no ${isBack ? "earlier" : "later"} event.`);
  }

  async function goTo(name, query, otherwise) {
    try {
      const { event } = await get(name, { key, ...query });
      if (!event) return otherwise && notify(otherwise);
      viewport.reveal(event);
      panel.select(event);
    } catch (error) {
      notify(error.message, true);
    }
  }

  attachGestures(timeline, viewport, (stretch, hasEnded) => (hasEnded ? panel : timeline).select(stretch));
  const sideways = (direction) => (event) =>
    event.shiftKey ? panel.moveEdge("end", direction) : viewport.pan(direction);
  const actions = {
    ...panel.shortcuts,
    ArrowLeft: sideways(-1),
    ArrowRight: sideways(1),
    "+": () => viewport.zoom(0.5),
    "=": () => viewport.zoom(0.5),
    "-": () => viewport.zoom(2),
    p: () => jump("back"),
    n: () => jump("on"),
    Home: () => viewport.showAll(),
    End: () => viewport.showLatest(),
  };
  shortcuts(actions, signal, () => content.isConnected);
  document.addEventListener("click", ({ target }) => menu.contains(target) || (menu.open = false), {
    signal,
  });
  return [el("div.heading", {}, el("h1", {}, el("bdi", {}, nameOf(key))), facts), body, fieldsCard(key, signal)];
}
