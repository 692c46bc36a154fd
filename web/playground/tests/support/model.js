// MiniLM's files, from the Hugging Face cache that the command's tests also fill.

import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

export const MODEL = "sentence-transformers/all-MiniLM-L6-v2";

const { HF_ENDPOINT, HF_HOME, HF_HUB_CACHE, XDG_CACHE_HOME } = process.env;
const home = HF_HOME || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface");
const repo = join(HF_HUB_CACHE || join(home, "hub"), `models--${MODEL.replace("/", "--")}`);

async function ask(revision, file, method) {
  const url = `${HF_ENDPOINT || "https://huggingface.co"}/${MODEL}/resolve/${revision}/${file}`;
  const response = await fetch(url, { method, redirect: method === "HEAD" ? "manual" : "follow" });
  if (response.status >= 400) throw new Error(`${url} answered ${response.status}`);
  return response;
}

/** The content of `path`. If there is no such file, it is first written whole, or not at all. */
async function cached(path, download) {
  if (!existsSync(path)) {
    const partial = `${path}.${process.pid}.incomplete`;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(partial, await download());
    await rename(partial, path);
  }
  return readFile(path);
}

/** The files by name, downloaded if need be. */
export async function modelFiles() {
  const head = async () => (await ask("main", "config.json", "HEAD")).headers.get("x-repo-commit");
  const commit = String(await cached(join(repo, "refs/main"), head)).trim();
  const files = {};
  for (const file of ["tokenizer.json", "model.safetensors"]) {
    const download = async () => (await ask(commit, file, "GET")).body;
    files[file] = await cached(join(repo, "snapshots", commit, file), download);
  }
  return files;
}
