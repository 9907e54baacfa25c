// The frame around the pages: which one is shown, and whether the service answers.

import { classesPage } from "./classes.js";
import { el, fill } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { machinePage } from "./machine.js";
import { machineLink } from "./names.js";
import { questionsPage } from "./questions.js";
import { get } from "./service.js";
import { loadPlotly } from "./chart.js";

const PAGES = { "#/machine": machinePage, "#/questions": questionsPage, "#/classes": classesPage };
const [main, link, trouble, madeUp] = ["main", "#link", "#trouble", "#made-up"].map((each) => document.querySelector(each));
let leaving;

function showPage() {
  const [path, query] = location.hash.split("?");
  leaving?.abort();
  leaving = new AbortController();
  fill(main, (PAGES[path] ?? fleetPage)(new URLSearchParams(query), leaving.signal));
  document.title = `${main.querySelector("h1").textContent} · online_lvq`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.setAttribute("aria-current", tab.hash === (path in PAGES ? path : "#/") ? "page" : "false");
  }
}

function showTrouble(sign, text = "") {
  link.textContent = sign;
  link.className = text ? "lost" : "";
  if (trouble.textContent !== text) trouble.textContent = text;
  trouble.hidden = !text;
}

async function checkService() {
  try {
    const about = await get("about", {}, 8000);
    if (about.connected !== false) showTrouble("● Live");
    else showTrouble("✕ No broker", `The service is not connected to the broker at ${about.broker}, so no readings arrive.`);
    if (about.madeUp && madeUp.hidden) {
      const first = machineLink(JSON.stringify(about.madeUp));
      fill(madeUp, el("strong", {}, "This plant is made up. "), "Open ", first, " and name its alarm. Another pump will then have the same fault.");
    }
    madeUp.hidden = !about.madeUp;
  } catch (error) {
    const stale = "The service cannot be reached, so what you see may be out of date. Trying again…";
    showTrouble("✕ Offline", error.status ? error.message : stale);
  }
  setTimeout(checkService, 2000);
}

window.addEventListener("hashchange", () => {
  showPage();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
showPage();
checkService();
setTimeout(loadPlotly, 2000); // it is large, so have it ready before a machine is opened
