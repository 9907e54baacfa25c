// Building the page. Text always becomes a text node, so no name is ever read as HTML.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/** Replace the children. Focus passes to the new element with the same `data-id`. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.id;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  if (focused) element.querySelector(`[data-id="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  return element;
}

/** As `show`, but it skips what equals the last. How long to `rest` is no part of that. */
export function ifChanged(show) {
  let shown;
  return ({ rest: _, ...found }) => {
    const text = JSON.stringify(found);
    if (text === shown) return;
    shown = text;
    show(found);
  };
}

/** Put the view in the address, so that it outlasts a reload, Back and being sent to someone. */
export function keepInAddress(fields) {
  const query = new URLSearchParams(Object.entries(fields).filter(([_, value]) => value || value === 0));
  const hash = location.hash.split("?")[0] + (query.size ? `?${query}` : "");
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

export const button = (text, onclick, properties = {}) =>
  el("button", { type: "button", onclick, ...properties }, text);

export const field = (text, input) => el("label.field", {}, el("span", {}, text), input);

export const empty = (title, ...rest) => el("section.card.empty", {}, el("h2", {}, title), rest);

export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return el("form", { onsubmit }, children);
}

/** Each row is a list of cells. On a phone a row becomes a card, whose cells show their headings. */
export function table(headings, rows) {
  const cells = (row) => row.map((cell, i) => el("td", { "data-heading": headings[i] }, el("div", {}, cell)));
  const head = el(
    "tr",
    {},
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  return el(
    "table",
    {},
    el("thead", {}, head),
    el(
      "tbody",
      {},
      rows.map((row) => el("tr", {}, cells(row))),
    ),
  );
}

export function meter(share) {
  return el(
    "span.meter",
    {},
    el("meter", { value: share, "aria-hidden": "true" }),
    `${Math.round(100 * share)}%`,
  );
}

/** Resolves to whether the user agreed. */
export function ask(content, yes = "Yes") {
  const dialog = el("dialog", { "aria-labelledby": "asked" });
  const no = button("Cancel", () => dialog.close(), { autofocus: typeof content === "string" });
  const choices = el("div.actions", {}, no, el("button.primary", {}, yes));
  fill(
    dialog,
    form(() => dialog.close("yes"), el("div", { id: "asked" }, content), choices),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

const SIGNS = { done: "✓", failed: "⚠", waiting: "…" };
let hiding;

/** The `outcome` is "done", "failed" or "waiting". Only the first goes away by itself. */
export function notify(message, outcome = "done") {
  const notice = document.getElementById("notice");
  const close = button("×", () => fill(notice), { "aria-label": "Close" });
  fill(notice, el(`p.${outcome}`, {}, el("span", {}, SIGNS[outcome], " ", message), close));
  clearTimeout(hiding);
  if (outcome === "done") hiding = setTimeout(() => fill(notice), 8000);
}

/** Single keys, which work anywhere but in a field or a dialog. */
export function shortcuts(actions, signal, isReady = () => true) {
  const press = (event) => {
    const action = actions[event.key.length > 1 ? event.key : event.key.toLowerCase()];
    const isTyping = event.target.closest("input:not([type=checkbox]), select, dialog");
    if (
      !action ||
      !isReady() ||
      isTyping ||
      event.ctrlKey ||
      event.metaKey ||
      (event.altKey && event.key.length > 1)
    )
      return;
    event.preventDefault();
    action(event);
  };
  document.addEventListener("keydown", press, { signal });
}
