// A Vite plugin that writes the service worker, with the list of the files that were built.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

export const offline = {
  name: "offline",
  enforce: "post",
  generateBundle(_, bundle) {
    const files = JSON.stringify(Object.keys(bundle).filter((file) => file !== "index.html"));
    const version = createHash("sha256").update(files + bundle["index.html"].source);
    const source = [
      `const FILES = ${files};`,
      `const VERSION = "${version.digest("hex").slice(0, 16)}";`,
      readFileSync(new URL("service-worker.js", import.meta.url)),
    ].join("\n");
    this.emitFile({ type: "asset", fileName: "service-worker.js", source });
  },
};
