// The page of one key.

import { button, el, empty, fill, form, ifChanged, keepInAddress, notify, shortcuts } from "./dom.js";
import { fieldsCard } from "./fields.js";
import { attachGestures } from "./gestures.js";
import { machineHeader } from "./header.js";
import { named } from "./names.js";
import { SelectionPanel } from "./selection.js";
import { get, watch } from "./service.js";
import { behind, Timeline } from "./timeline.js";
import { Viewport } from "./viewport.js";

const VIEW = ["start", "end", "length"]; // in the address, beside the `key` and the selected `event`

/** A notification's link has only the event. */
function eventPage(event, signal) {
  const body = el("div", {}, el("p.muted", {}, "Loading…"));
  get("event", { event }).then(
    (found) =>
      signal.aborted || location.replace(`#/machine?${new URLSearchParams({ key: found.event.key, event })}`),
    (error) => fill(body, empty(error.message)),
  );
  return [el("h1", {}, "Event"), body];
}

export function machinePage(address, signal) {
  if (!address.has("key")) return eventPage(address.get("event"), signal);
  const key = address.get("key");
  const firstView = Object.fromEntries([...address].filter(([name]) => VIEW.includes(name)));
  let features = null;
  const header = machineHeader(key, () => refresh());
  const timeline = new Timeline(signal, (mark) => panel.select(mark));
  const viewport = new Viewport(timeline, firstView, showRange, rest);
  const panel = new SelectionPanel(key, timeline, rest, showFeature, signal);

  const range = el("p.range");
  const chooser = el("div.options");
  const date = el("input", { type: "datetime-local", required: true, "aria-label": "Date" });
  const dating = form(
    goToDate,
    el("div.joined", {}, date, el("button", { "aria-label": "Go to the date" }, "Go")),
  );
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
    dating,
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

  function rest() {
    if (signal.aborted) return;
    keepInAddress({ key, ...viewport.query, event: panel.chosen?.id });
    refresh();
  }

  function show(data) {
    const isFirst = !timeline.view;
    header.show(data);
    if (!data.axis) return fill(body, empty("The history has nothing of this machine yet"));
    if (!content.isConnected) fill(body, content);
    dating.hidden = !data.axis.perSecond;
    viewport.show(data);
    panel.follow(data);
    showChooser({ all: data.features, drawn: data.lines.map((line) => line.feature), most: data.mostShown });
    // These can keep the service busy, so they wait until the chart has its scripts.
    if (isFirst) timeline.chart.loaded.then(() => selectFirst(data)).then(() => panel.picker.follow(key));
  }

  /** What the address names, or else what needs a person. A view in the address stays as it is. */
  function selectFirst({ condition, drift, silent }) {
    const hasView = Object.keys(firstView).length > 0;
    if (panel.chosen) return;
    if (address.has("event")) return goTo("event", { event: address.get("event") }, { reveals: !hasView });
    if (hasView) return;
    const concern = { wear: drift, silent }[condition.status]?.at(-1);
    if (concern) return goTo("event", { event: concern.id });
    if (condition.status === "alarm" || condition.unnamed) return goTo("alarm");
  }

  function goToDate() {
    history.pushState(null, ""); // so that Back returns to this view
    viewport.move(timeline.clock.fromInput(date.value), 0.5);
  }

  function showRange() {
    const { clock, view, data } = timeline;
    const thinned = data.thinned && ". Lines are thinned; zoom in for every sample";
    fill(range, el("b", {}, clock.stretch(view)), el("span.muted", {}, clock.zone, thinned));
    live.setAttribute("aria-pressed", String(viewport.isLive));
  }

  const showChooser = ifChanged(({ all, drawn, most }) => {
    const option = (tag) => {
      const checked = drawn.includes(tag);
      const disabled = !checked && drawn.length >= most;
      const onchange = () => showFeature(tag, !checked);
      return el(
        "label.check",
        {},
        el("input", { type: "checkbox", checked, disabled, onchange, "data-id": tag }),
        named(tag),
      );
    };
    fill(chooser, all.map(option));
  });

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
    goTo(
      "neighbour",
      { direction, ...from },
      { otherwise: `There is no ${isBack ? "earlier" : "later"} event.` },
    );
  }

  async function goTo(name, query, { otherwise, reveals = true } = {}) {
    try {
      const { event } = await get(name, { key, ...query });
      if (!event) return otherwise && notify(otherwise);
      if (reveals) viewport.reveal(event);
      panel.select(event);
    } catch (error) {
      notify(error.message, "failed");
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
  const closeMenu = ({ target }) => menu.contains(target) || menu.removeAttribute("open");
  document.addEventListener("click", closeMenu, { signal });
  return [header.element, body, fieldsCard(key, signal)];
}
