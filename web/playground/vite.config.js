import { fileURLToPath } from "node:url";
import { offline } from "./src/offline/plugin.js";

const engine = fileURLToPath(new URL("../dist/full.js", import.meta.url));

export default {
  // Relative addresses, so that the built folder works wherever it is put.
  base: "./",
  publicDir: "../build/conformance",
  // Both names give the full build, since the tensors of two engines would not mix.
  resolve: { alias: [{ find: /^situ(\/full)?$/, replacement: engine }] },
  plugins: [offline],
  worker: { format: "es" },
  build: { target: "es2023" },
};
