// Real models for the tests and the benchmark, made once in `target/`.

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { hubFile } from "./hub.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const PYTHON = process.env.SITU_TEST_PYTHON || join(homedir(), ".cache/situ/python/bin/python");
const SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct";
const VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx";

const python = (script, ...args) => execFileSync(PYTHON, [here(script), ...args]);

/** A folder with what `models.py` writes, and with `smollm2.gguf` in Q8_0. */
export async function modelFolder() {
  const folder = here("../../../target/tmp/web-models");
  if (existsSync(folder)) return folder;
  mkdirSync(dirname(folder), { recursive: true });
  const partial = mkdtempSync(`${folder}-`);
  try {
    python(
      "models.py",
      partial,
      await hubFile("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
      await hubFile("rhasspy/piper-voices", VOICE),
      await hubFile("timm/resnet18.a1_in1k", "model.safetensors"),
    );
    for (const file of ["config.json", "tokenizer.json", "tokenizer_config.json"])
      await hubFile(SMOLLM2, file);
    const source = dirname(await hubFile(SMOLLM2, "model.safetensors"));
    python(
      "../../../crates/cli/tests/references/to_gguf.py",
      source,
      join(partial, "smollm2.gguf"),
      "Q8_0",
    );
    if (!existsSync(folder)) renameSync(partial, folder);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return folder;
}
