// A browser and a server for one test file, and pages that have the package loaded as `situ`.

import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, open } from "./browser.js";
import { serve } from "./server.js";

/** A path in the repository. */
export const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

const BLANK = '<!doctype html><title>Test</title><link rel="icon" href="data:,">';

export async function startSession(options) {
  const server = await serve({
    "/": inRepository(""),
    "/blank": (_, response) => response.writeHead(200, { "content-type": "text/html" }).end(BLANK),
  });
  after(server.close);
  const browser = await launch(options);
  after(() => browser.close());

  const visit = (path = "/blank") => open(browser, server.url + path);
  /** `failure(work)` in the page gives the kind and the message of what `work` throws. */
  const withSitu = async (build = "situ") => {
    const page = await visit();
    await page.evaluate(async (build) => {
      globalThis.situ = await import(`/web/dist/${build}.js`);
      await situ.init();
      globalThis.failure = async (work) => {
        try {
          await work();
          return "no error";
        } catch (error) {
          return `${error.kind}: ${error.message}`;
        }
      };
    }, build);
    return page;
  };
  return { server, browser, visit, withSitu };
}
