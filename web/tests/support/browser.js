// Headless Chromium, with or without a WebGPU adapter.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
];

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

/** Starts a browser. With `gpu` and no hardware, its adapter is SwiftShader. Without, it has none. */
export function launch({ gpu = true, args = [] } = {}) {
  const adapter = gpu ? ["--enable-unsafe-webgpu"] : ["--disable-gpu"];
  return chromium.launch({
    executablePath: findChromium(),
    args: [...OFFLINE, ...adapter, ...args],
  });
}

/** Opens `url` in a new page. `page.complaints` collects uncaught errors, and the console's errors and warnings. */
export async function open(browser, url, options = {}) {
  const page = await browser.newPage(options);
  // A software adapter on a busy machine can take long, and no test is about time.
  page.setDefaultTimeout(300_000);
  page.complaints = [];
  page.on("pageerror", (error) => page.complaints.push(String(error)));
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) page.complaints.push(message.text());
  });
  await page.goto(url);
  return page;
}
