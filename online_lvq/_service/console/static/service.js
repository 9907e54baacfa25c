// Requests to the service.

import { ask, notify } from "./dom.js";

const CLICK_DELAY = 50; // milliseconds
const UNREACHABLE = "The service cannot be reached.";
const pending = new Set(); // of changes
let latest = Promise.resolve();
let failures = []; // since none was pending, so that no later success hides one
let released = null;

// A view that is drawn again between a press and its release would lose the click, or move under a drag.
document.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  released = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
      document.addEventListener(type, () => setTimeout(resolve, CLICK_DELAY), { once: true });
    }
  });
});

// Leaving would lose the changes that wait their turn.
window.addEventListener("beforeunload", (event) => pending.size > 1 && event.preventDefault());

async function send(path, options, patience = 60_000) {
  // The address may hold a login, which a request's own must not.
  const url = new URL(path, location.origin + location.pathname);
  let response;
  let body;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(patience) });
    body = await response.json();
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (response.status === 401) location.reload(); // which brings the page that asks for the token
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status });
  return body;
}

export const get = (name, query, patience) => send(`api/${name}?${new URLSearchParams(query)}`, {}, patience);

export const post = (path, body) =>
  send(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/**
 * Tells the user what came of it, and resolves to whether it was made.
 * Changes are sent one after another, and a double click makes one.
 */
export async function change(name, body) {
  const id = JSON.stringify([name, body]);
  if (pending.has(id)) return false;
  if (pending.size)
    notify("This change is not saved yet. It waits for the service to take an earlier one.", "waiting");
  else failures = [];
  pending.add(id);
  document.body.setAttribute("aria-busy", "true");
  latest = latest.then(() => make(name, body));
  const isMade = await latest;
  pending.delete(id);
  if (!pending.size) document.body.removeAttribute("aria-busy");
  return isMade;
}

async function make(name, body) {
  try {
    const done = await post(`api/${name}`, body).catch(async (error) => {
      if (error.status !== 409) throw error;
      return (await ask(error.message)) && post(`api/${name}`, { ...body, confirmed: true });
    });
    if (done) notify([...failures, done.message].join(" "), failures.length ? "failed" : "done");
    return Boolean(done);
  } catch (error) {
    failures.push(error.status ? error.message : `${UNREACHABLE} This change may not have been saved.`);
    notify(failures.join(" "), "failed");
    return false;
  }
}

/**
 * Keep a view up to date until `signal` ends it, as often as the service allows.
 * Returns a function that asks again at once. If the query has changed, the old answer is not shown.
 */
export function watch(name, query, show, signal, refused = (error) => notify(error.message, "failed")) {
  let timer;
  let [isAsking, isStale] = [false, false];
  async function refresh() {
    clearTimeout(timer);
    isStale = isAsking;
    if (signal.aborted || isStale) return;
    isAsking = true;
    const asked = JSON.stringify(query());
    const found = await get(name, query()).catch((error) => error);
    await released;
    isAsking = false;
    if (signal.aborted || (isStale && asked !== JSON.stringify(query()))) return refresh();
    timer = setTimeout(() => document.hidden || refresh(), isStale ? 0 : 1000 * (found.rest ?? 2));
    if (!(found instanceof Error)) show(found);
    else if (found.status && found.status !== 503) refused(found);
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return refresh;
}
