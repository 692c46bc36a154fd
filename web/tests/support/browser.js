// A headless browser, with or without a WebGPU adapter: Chromium, or the Firefox that
// SITU_TEST_BROWSER=firefox asks for.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const IS_FIREFOX = process.env.SITU_TEST_BROWSER === "firefox";

/** A software adapter on a busy machine can take long, and no test is about time. */
export const PATIENCE_MS = 300_000;
const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
];

/** Without these, a headless Chromium loses its GPU when that first draws on a canvas. */
export const WITH_CANVASES = [
  "--enable-features=Vulkan",
  "--use-vulkan=swiftshader",
  "--use-angle=swiftshader",
  "--use-webgpu-adapter=swiftshader",
];

/** Puppeteer turns off updates and telemetry. Without DNS, whatever is left can reach no host. */
const FIREFOX_OFFLINE = {
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.captive-portal-service.enabled": false,
  "dom.push.connection.enabled": false,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
};

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const onPath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(
    existsSync,
  );
  const path = process.env.SITU_TEST_CHROMIUM || onPath;
  if (!path)
    throw new Error("no Chromium is on PATH; install one, or set SITU_TEST_CHROMIUM to its path");
  return path;
}

/** Playwright needs a newer or a patched Firefox. Puppeteer drives a stock one, by WebDriver BiDi. */
async function launchFirefox(gpu) {
  const executablePath = process.env.SITU_TEST_FIREFOX;
  if (!executablePath) throw new Error("set SITU_TEST_FIREFOX to the path of a Firefox");
  const puppeteer = await import("puppeteer-core");
  return puppeteer.launch({
    browser: "firefox",
    timeout: PATIENCE_MS,
    protocolTimeout: PATIENCE_MS,
    executablePath,
    // Only with this does a release follow `services.settings.server`.
    env: { ...process.env, MOZ_DISABLE_NONLOCAL_CONNECTIONS: "1" },
    extraPrefsFirefox: {
      ...FIREFOX_OFFLINE,
      "dom.webgpu.enabled": gpu,
      "gfx.webgpu.ignore-blocklist": gpu,
      // The benchmark's peers need it for WebGPU.
      "javascript.options.wasm_js_promise_integration": true,
    },
  });
}

/** Starts a browser. With `gpu` and no hardware, its adapter is a software one. Without, it has none. */
export function launch({ gpu = true, args = [] } = {}) {
  if (IS_FIREFOX) return launchFirefox(gpu);
  const adapter = gpu ? ["--enable-unsafe-webgpu"] : ["--disable-gpu"];
  return chromium.launch({
    executablePath: findChromium(),
    args: [...OFFLINE, ...adapter, ...args],
  });
}

/** Opens `url` in a new page. `page.complaints` collects uncaught errors, and the console's errors and warnings. */
export async function open(browser, url) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  page.complaints = [];
  page.on("pageerror", (error) => page.complaints.push(String(error)));
  page.on("console", (message) => {
    if (/^(error|warn)/.test(message.type())) page.complaints.push(message.text());
  });
  await page.goto(url);
  return page;
}

/** Waits until the page's text matches `pattern`, and gives it. */
export async function textOnce(page, pattern) {
  await page.waitForFunction(`${pattern}.test(document.body.innerText)`);
  return page.evaluate(() => document.body.innerText.trim());
}
