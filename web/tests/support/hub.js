// Models' files, from the Hugging Face cache that the command's tests also fill.

import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

const { HF_ENDPOINT, HF_HOME, HF_HUB_CACHE, XDG_CACHE_HOME } = process.env;
const home = HF_HOME || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface");

/** If there is no file at `path`, it is written whole, or not at all. */
async function cached(path, download) {
  if (!existsSync(path)) {
    const partial = `${path}.${process.pid}.incomplete`;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(partial, await download());
    await rename(partial, path);
  }
  return path;
}

/** The path of one of a model's files, downloaded if need be. */
export async function hubFile(model, file) {
  const repo = join(HF_HUB_CACHE || join(home, "hub"), `models--${model.replace("/", "--")}`);
  const ask = async (revision, method) => {
    const url = `${HF_ENDPOINT || "https://huggingface.co"}/${model}/resolve/${revision}/${file}`;
    const redirect = method === "HEAD" ? "manual" : "follow";
    const response = await fetch(url, { method, redirect });
    if (response.status >= 400) throw new Error(`${url} answered ${response.status}`);
    return response;
  };
  const head = async () => (await ask("main", "HEAD")).headers.get("x-repo-commit");
  const commit = String(await readFile(await cached(join(repo, "refs/main"), head))).trim();
  return cached(join(repo, "snapshots", commit, file), async () => (await ask(commit, "GET")).body);
}
