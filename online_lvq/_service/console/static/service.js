// Requests to the service.

import { ask, notify } from "./dom.js";

const CLICK_DELAY = 50; // milliseconds
const UNREACHABLE = "The service cannot be reached.";
let [isChanging, released] = [false, null];

// A view that is drawn again between a press and its release would lose the click, or move under a drag.
document.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  released = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
      document.addEventListener(type, () => setTimeout(resolve, CLICK_DELAY), { once: true });
    }
  });
});

async function send(name, query, options) {
  // The address may hold a login, which a request's own must not.
  const url = new URL(`api/${name}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.json();
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status });
  return body;
}

export const get = (name, query = {}, patience = 60_000) =>
  send(name, query, { signal: AbortSignal.timeout(patience) });

/** Tells the user what came of it, and resolves to whether it was made. A double click makes it once. */
export async function change(name, body) {
  if (isChanging) return false;
  isChanging = true;
  document.body.setAttribute("aria-busy", "true");
  const post = (confirmed) =>
    send(
      name,
      {},
      {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ ...body, confirmed }),
      },
    );
  try {
    const done = await post(false).catch(async (error) => {
      if (error.status !== 409) throw error;
      return (await ask(error.message)) && post(true);
    });
    if (done) notify(done.message);
    return Boolean(done);
  } catch (error) {
    notify(error.status ? error.message : `${UNREACHABLE} This change may not have been saved.`, true);
    return false;
  } finally {
    isChanging = false;
    document.body.removeAttribute("aria-busy");
  }
}

/**
 * Keep a view up to date until `signal` ends it, as often as the service allows.
 * Returns a function that asks again at once. If the query has changed, the old answer is not shown.
 */
export function watch(name, query, show, signal, refused = (error) => notify(error.message, true)) {
  let timer, isAsking, isStale;
  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted || (isStale = isAsking)) return;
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
