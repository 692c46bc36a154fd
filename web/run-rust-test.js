// Runs a test program of wasm32-unknown-unknown. It has no output, and traps if a test fails.

import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const stubs = new Proxy({}, { get: () => () => 0 });
const { exports } = new WebAssembly.Instance(module, new Proxy({}, { get: () => stubs }));
process.exit(exports.main(0, 0));
