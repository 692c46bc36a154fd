// The tarball from `npm pack`, as a user installs it in a new project outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { open, textOnce } from "./support/browser.js";
import { modelFolder } from "./support/models.js";
import { inRepository, startSession } from "./support/session.js";

const MAX_GZIPPED_BYTES = { situ: 400_000, full: 1_000_000 };

const project = mkdtempSync(join(tmpdir(), "situ-project-"));
after(() => rmSync(project, { recursive: true }));
const run = (command, ...args) => execFileSync(command, args, { cwd: project, encoding: "utf8" });
const write = (name, text) => writeFileSync(join(project, name), text);
const page = (script) => `<!doctype html><link rel="icon" href="data:,"><body>${script}</body>`;

const { packages } = JSON.parse(readFileSync(inRepository("web/package-lock.json")));
const tools = ["vite", "typescript"].map(
  (name) => `${name}@${packages[`node_modules/${name}`].version}`,
);
const OTHER_BUNDLERS = ["vite7@npm:vite@7.3.8", "webpack@5.114.5"];
write("package.json", '{ "private": true, "type": "module" }');
const tarball = run("npm", "pack", "--silent", inRepository("web")).trim();
run(
  "npm",
  "install",
  "--silent",
  "--prefer-offline",
  "--no-audit",
  `./${tarball}`,
  ...OTHER_BUNDLERS,
  ...tools,
);

const { server, browser, visit } = await startSession();
server.routes["/built/"] = join(project, "dist");
server.routes["/project/"] = project;

/** The code blocks of a page of the manual. */
const examples = (path) =>
  [...readFileSync(inRepository(path), "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(
    (match) => match[1],
  );

test("each build is one script and one wasm file, within its size", (t) => {
  const folder = join(project, "node_modules/situ/dist");
  const files = readdirSync(folder, { recursive: true }).filter((name) =>
    /\.(js|wasm)$/.test(name),
  );
  assert.deepEqual(files, ["full.js", "full.wasm", "situ.js", "situ.wasm"]);
  const size = (name) => gzipSync(readFileSync(join(folder, name)), { level: 9 }).length;
  for (const [build, most] of Object.entries(MAX_GZIPPED_BYTES)) {
    const bytes = size(`${build}.js`) + size(`${build}.wasm`);
    t.diagnostic(`${build}: ${bytes} bytes gzipped`);
    assert.ok(bytes <= most, build);
  }
});

test("the README's programs type-check, and a wrong name of a dtype or device does not", () => {
  const manual = examples("web/README.md");
  assert.ok(manual.length > 2);
  manual.forEach((code, i) => write(`example${i}.ts`, code));
  write("names.ts", readFileSync(inRepository("web/tests/types/names.ts")));
  const compilerOptions = {
    target: "es2022",
    module: "esnext",
    moduleResolution: "bundler",
    strict: true,
    noEmit: true,
  };
  write("tsconfig.json", JSON.stringify({ compilerOptions, include: ["*.ts"] }));
  run("npx", "tsc");
});

/** A page that uses `situ`, and its worker that uses `situ/full`. */
function writeApp(folder) {
  mkdirSync(join(project, folder), { recursive: true });
  write(`${folder}/index.html`, page('<script type="module" src="./main.js"></script>'));
  write(
    `${folder}/worker.js`,
    `import { arange, fft, init } from "situ/full";
    init().then(async () => postMessage(await fft.rfft(arange(101, "f64")).at(0).abs().round().item()));`,
  );
  write(
    `${folder}/main.js`,
    `import { init, tensor } from "situ";
    await init();
    let square, operand;
    {
      using x = tensor([[1, 2], [3, 4]], "gpu");
      [square, operand] = [x.matmul(x), x];
    }
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    const sum = await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
    document.body.append(JSON.stringify([await square.toArray(), operand.disposed, sum]));`,
  );
}

async function assertAppRuns(url) {
  const app = await open(browser, url);
  const failure = once(app, "pageerror").then(String);
  const text = await Promise.race([textOnce(app, /./), failure]);
  assert.deepEqual([text, app.complaints], ["[[[7,10],[15,22]],true,5050]", []]);
  await app.close();
}

for (const [version, name] of [
  [7, "vite7"],
  [8, "vite"],
]) {
  test(`it runs in Vite ${version}'s dev server and its build, with no configuration`, async (t) => {
    const vite = await import(
      pathToFileURL(join(project, `node_modules/${name}/dist/node/index.js`))
    );
    assert.equal(Number.parseInt(vite.version), version);
    // The second is a workspace's member, whose packages lie in a folder above it.
    writeApp(".");
    writeApp("member");
    write("member/package.json", '{ "type": "module" }');
    write("package.json", '{ "private": true, "type": "module", "workspaces": ["member"] }');
    for (const [folder, base] of [
      [".", "/"],
      ["member", "/under/"],
    ]) {
      const dev = await vite.createServer({
        root: join(project, folder),
        base,
        logLevel: "warn",
        server: { host: "127.0.0.1", port: 0 },
      });
      t.after(() => dev.close());
      await dev.listen();
      await assertAppRuns(dev.resolvedUrls.local[0]);
    }
    run(
      process.execPath,
      `node_modules/${name}/bin/vite.js`,
      "build",
      "--base=./",
      "--logLevel=warn",
    );
    await assertAppRuns(`${server.url}/built/`);
  });
}

test("it runs in webpack's build, with no configuration", async () => {
  writeApp("packed");
  const webpack = createRequire(`${project}/`)("webpack");
  const output = { path: join(project, "packed/dist") };
  const stats = await promisify(webpack)({
    mode: "production",
    context: project,
    entry: "./packed/main.js",
    output,
  });
  // It finds any file of over 244 KiB large.
  const complaints = [...stats.compilation.errors, ...stats.compilation.warnings];
  assert.deepEqual(
    complaints.map(String).filter((text) => !/size limit|performance/.test(text)),
    [],
  );
  write("packed/dist/index.html", page('<script src="./main.js"></script>'));
  await assertAppRuns(`${server.url}/project/packed/dist/index.html`);
});

test("a content security policy that forbids wasm is named, with what it must allow", async () => {
  const load = async (sources) => {
    server.routes["/guarded"] = (_, response) => {
      const policy = `default-src 'self' data:; script-src ${sources}`;
      response.writeHead(200, { "content-type": "text/html", "content-security-policy": policy });
      response.end(page('<script type="module" src="/project/guarded.js"></script>'));
    };
    return (await visit("/guarded")).getByText(/done|Error/).textContent();
  };
  write(
    "guarded.js",
    `import { init, ones } from "./node_modules/situ/dist/situ.js";
    const sum = init().then(() => ones([3], "gpu").sum().item());
    document.body.append(await sum.then((sum) => "done: " + sum, String));`,
  );
  assert.match(await load("'self'"), /^SituError: .*add 'wasm-unsafe-eval' to `script-src`/);
  assert.equal(await load("'self' 'wasm-unsafe-eval'"), "done: 3");
});

test("each build loads from a plain script", async () => {
  for (const build of Object.keys(MAX_GZIPPED_BYTES)) {
    write(
      `${build}.html`,
      page(`<script type="module">
      import { init, arange } from "./node_modules/situ/dist/${build}.js";
      await init();
      document.body.append("sum " + await arange(101, "gpu").sum().item());
    </script>`),
    );
    await (await visit(`/project/${build}.html`)).getByText("sum 5050").waitFor();
  }
});

test("the README's first program and its models run in Node, on the CPU", async () => {
  const manual = examples("web/README.md");
  const inNode = (code) => (write("program.mjs", code), run(process.execPath, "program.mjs"));
  assert.equal(inNode(manual[0]).replace(/\s/g, ""), "cpu[[8,11],[16,23]]");
  const folder = pathToFileURL(await modelFolder());
  const [onnx, chat] = ["resnet18.onnx", "smollm2.gguf"].map((name) =>
    manual.find((code) => code.includes(name)).replace(name, `${folder}/${name}`),
  );
  assert.match(inNode(onnx), /\n\d{1,3}\n$/);
  assert.match(inNode(chat.replace("{ signal", "{ maxTokens: 4, temperature: 0, signal")), /sky/);
});
