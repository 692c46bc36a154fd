// The tarball from `npm pack`, as a user installs it in a new project outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { open } from "./support/browser.js";
import { inRepository, startSession } from "./support/session.js";

const MAX_GZIPPED_BYTES = 400 * 1024;

const project = mkdtempSync(join(tmpdir(), "situ-project-"));
after(() => rmSync(project, { recursive: true }));
const run = (command, ...args) => execFileSync(command, args, { cwd: project, encoding: "utf8" });
const write = (name, text) => writeFileSync(join(project, name), text);
const page = (script) => `<!doctype html><link rel="icon" href="data:,"><body>${script}</body>`;

const { packages } = JSON.parse(readFileSync(inRepository("web/package-lock.json")));
const tools = ["vite", "typescript"].map(
  (name) => `${name}@${packages[`node_modules/${name}`].version}`,
);
write("package.json", '{ "private": true, "type": "module" }');
const tarball = run("npm", "pack", "--silent", inRepository("web")).trim();
run("npm", "install", "--silent", "--prefer-offline", "--no-audit", `./${tarball}`, ...tools);

const { server, browser, visit } = await startSession();
server.routes["/built/"] = join(project, "dist");
server.routes["/project/"] = project;

/** The code blocks of a page of the manual. */
const examples = (path) =>
  [...readFileSync(inRepository(path), "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(
    (match) => match[1],
  );

test("the wasm and the JavaScript are at most 400 KB gzipped, with no naga", (t) => {
  const folder = join(project, "node_modules/situ/dist");
  const files = readdirSync(folder, { recursive: true }).filter((name) =>
    /\.(js|wasm)$/.test(name),
  );
  const contents = files.map((name) => readFileSync(join(folder, name)));
  const sizes = contents.map((content) => gzipSync(content, { level: 9 }).length);
  t.diagnostic(files.map((name, i) => `${name}: ${sizes[i]} bytes`).join(", "));
  assert.deepEqual(files, ["situ.js", "situ.wasm"]);
  assert.ok(sizes[0] + sizes[1] <= MAX_GZIPPED_BYTES);
  const crates = run(
    "cargo",
    "tree",
    "--manifest-path",
    inRepository("web/Cargo.toml"),
    "--target",
    "wasm32-unknown-unknown",
  );
  assert.match(crates, /wgpu/);
  assert.doesNotMatch(crates, / naga v/);
});

test("a Vite project type-checks, builds and runs, and so does its dev server", async () => {
  write("index.html", page('<script type="module" src="./main.ts"></script>'));
  write(
    "main.ts",
    `import { init, type Tensor, tensor } from "situ";
    await init();
    let square: Tensor;
    {
      using x = tensor([[1, 2], [3, 4]], "gpu");
      square = x.matmul(x);
      // @ts-expect-error
      () => x.matmul(2);
      setTimeout(() => document.body.append(" disposed: " + x.disposed));
    }
    document.body.prepend(JSON.stringify(await square.toArray<number[][]>()));`,
  );
  const manual = examples("web/README.md");
  assert.ok(manual.length > 2);
  manual.forEach((code, i) => write(`example${i}.ts`, code));
  const compilerOptions = {
    target: "es2022",
    module: "esnext",
    moduleResolution: "bundler",
    strict: true,
    noEmit: true,
  };
  write("tsconfig.json", JSON.stringify({ compilerOptions }));
  run("npx", "tsc");
  run("npx", "vite", "build", "--base=./", "--logLevel=warn");

  const { createServer } = await import(
    pathToFileURL(join(project, "node_modules/vite/dist/node/index.js"))
  );
  const dev = await createServer({
    root: project,
    logLevel: "warn",
    server: { host: "127.0.0.1", port: 0 },
  });
  after(() => dev.close());
  await dev.listen();
  for (const url of [`${server.url}/built/`, dev.resolvedUrls.local[0]]) {
    const app = await open(browser, url);
    await app.getByText("[[7,10],[15,22]] disposed: true").waitFor();
    assert.deepEqual(app.complaints, []);
  }
});

test("it loads from a plain script", async () => {
  write(
    "plain.html",
    page(`<script type="module">
    import { init, arange } from "./node_modules/situ/dist/situ.js";
    await init();
    document.body.append("sum " + await arange(101, "gpu").sum().item());
  </script>`),
  );
  await (await visit("/project/plain.html")).getByText("sum 5050").waitFor();
});

test("the README's first program runs in Node, on the CPU", () => {
  write("first.mjs", examples("web/README.md")[0]);
  assert.equal(run(process.execPath, "first.mjs").replace(/\s/g, ""), "cpu[[8,11],[16,23]]");
});
