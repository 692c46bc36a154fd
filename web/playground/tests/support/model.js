// MiniLM's files, a tiny ONNX model, and a tiny language model with what Transformers writes with it.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { hubFile } from "../../../tests/support/hub.js";

const references = new URL("../../../../crates/cli/tests/references/", import.meta.url);
export const TALKER = fileURLToPath(new URL("tiny/talker/model.gguf", references));
export const talker = JSON.parse(readFileSync(new URL("talker.json", references)));
export const ONNX = fileURLToPath(new URL("../fixtures/tiny.onnx", import.meta.url));

export const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
export const modelFile = async (file) => readFileSync(await hubFile(MODEL, file));
