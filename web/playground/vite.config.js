import { fileURLToPath } from "node:url";

export default {
  // Relative addresses, so that the built folder works wherever it is put.
  base: "./",
  publicDir: "../build/conformance",
  resolve: { alias: { situ: fileURLToPath(new URL("../dist/situ.js", import.meta.url)) } },
  worker: { format: "es" },
  build: { target: "es2023" },
};
