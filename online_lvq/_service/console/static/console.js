// The frame around the pages: which one is shown, and whether the service answers.

import { attentionPage } from "./attention.js";
import { classesPage } from "./classes.js";
import { el, fill, ifChanged } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { machinePage } from "./machine.js";
import { machineLink } from "./names.js";
import { questionsPage } from "./questions.js";
import { get } from "./service.js";

const PAGES = {
  "#/": attentionPage,
  "#/fleet": fleetPage,
  "#/machine": machinePage,
  "#/questions": questionsPage,
  "#/classes": classesPage,
};
const UNKEPT = "This replay has no --database, so any labels that you give here are lost when it ends.";
const noBroker = (broker) =>
  `The service is not connected to the broker at ${broker}, so no readings arrive.`;
const unsent = (names) =>
  `Notifications do not reach ${names.join(" and ")}. They are kept, and tried again.`;
const [main, link, trouble, madeUp] = ["main", "#link", "#trouble", "#made-up"].map((each) =>
  document.querySelector(each),
);
let leaving;

function showPage() {
  const [path, query] = location.hash.split("?");
  leaving?.abort();
  leaving = new AbortController();
  fill(main, (PAGES[path] ?? attentionPage)(new URLSearchParams(query), leaving.signal));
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

const showDemo = ifChanged((story) => {
  madeUp.hidden = false;
  const key = machineLink(JSON.stringify(story.key));
  const name = el("bdi", {}, story.name);
  const next = {
    alarm: ["Open ", key, " and name its alarm. Another pump will then have the same fault."],
    named: ["You have named the alarm. Now watch ", key, "."],
    known: ["Nobody labelled this fault on ", key, ", but the fleet calls it ", el("strong", {}, name), "."],
  };
  fill(madeUp, el("strong", {}, "This plant is made up. "), next[story.step]);
});

async function checkService() {
  try {
    const about = await get("about", {}, 8000);
    if (about.replayed) showTrouble("◼ Replay", about.isKept ? "" : UNKEPT);
    else if (about.connected === false) showTrouble("✕ No broker", noBroker(about.broker));
    else if (about.failing?.length) showTrouble("● Live", unsent(about.failing));
    else showTrouble("● Live");
    if (about.madeUp) showDemo(about.madeUp);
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
