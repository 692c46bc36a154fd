// Loads the engine, and shows the panel that the address names.

import { start } from "./devices.ts";
import { byId, complain } from "./dom.ts";

/** Each module sets up its panel when it is first imported. */
const PANELS = new Map<string, () => Promise<unknown>>([
  ["code", () => import("./code/panel.ts")],
  ["search", () => import("./search/panel.ts")],
  ["chat", () => import("./chat/panel.ts")],
  ["model", () => import("./model/panel.ts")],
  ["train", () => import("./train/panel.ts")],
  ["bench", () => import("./bench/panel.ts")],
  ["shaders", () => import("./shaders/panel.ts")],
  ["device", () => import("./device/panel.ts")],
]);

const started = start();

async function show(): Promise<void> {
  const name = PANELS.has(location.hash.slice(1)) ? location.hash.slice(1) : "code";
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  try {
    await started;
    await PANELS.get(name)?.();
  } catch (error) {
    return complain(byId("notice"), error);
  }
  const current = document.querySelector<HTMLAnchorElement>("nav [aria-current]")?.hash;
  // While this panel loaded, another may have been chosen.
  if (current !== `#${name}`) return;
  for (const panel of document.querySelectorAll<HTMLElement>("[data-panel]")) {
    panel.hidden = panel.dataset.panel !== name;
  }
}

addEventListener("hashchange", show);
void show();

// Where the browser refuses a service worker, each visit needs the network.
if (import.meta.env.PROD) {
  started.then(() => navigator.serviceWorker.register("service-worker.js")).catch(() => {});
}
