import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertFitsPhone,
  assertSays,
  MARKUP,
  PHONE,
  press,
  runExample,
  setUp,
} from "./support/playground.js";

const { visit } = await setUp({ gpu: true });

const OUTPUTS = {
  Placement: [
    /^\[1, 42, 31337\] {2}i32\[3\] on gpu:0 committed: false$/,
    "[2, 84, 62674]  i32[3] on cpu",
    /^gpu:0 is /,
    "[2, 84, 62674]  i32[3] on gpu:0",
    /^IncompatibleDevices: add: left is i32\[3\] on gpu:0 but right is i32\[3\] on cpu/,
    "[2, 84, 62674]  i32[3] on gpu:0",
  ],
  Tensors: [
    "[[0, 1, 2],\n [3, 4, 5]]  f32[2, 3] on gpu:0",
    "[[-1, 0, 1],\n [-1, 0, 1]]  f32[2, 3] on gpu:0",
    "[[5, 14],\n [14, 50]]  f32[2, 2] on gpu:0",
    "[5, 50]  f32[2] on gpu:0",
    "[9, 7]  f32[2] on gpu:0",
    "[1, 3]  i64[2] on gpu:0",
    "The sum is 15",
    /^Shape: matmul: /,
  ],
  Fusion: [
    "length 1000: 1 kernel, 1 compiled",
    "length 2400: 1 kernel, 0 compiled",
    "length 65536: 1 kernel, 0 compiled",
  ],
  Gradients: [
    "[3, 12, 27]  f32[3] on gpu:0",
    ...Array(6).fill(/^step \d+, loss /),
    "slope 3.0, offset -1.0",
  ],
  Mandelbrot: [],
  Memory: [
    "At first: 1 live",
    "After tidy: 2 live",
    "256  f32[] on gpu:0",
    "After dispose: 1 live",
    /^Disposed: /,
  ],
};

async function run(page, source) {
  await page.getByLabel("Program", { exact: true }).fill(source);
  await page.keyboard.press("Control+Enter");
}

const output = (page) => page.locator("#code-output pre").allTextContents();

test("every example gives the right output on the GPU", async (t) => {
  const page = await visit(t, "code", { device: "gpu:0" });
  const titles = await page.locator("#examples button").allTextContents();
  assert.deepEqual(titles, [...Object.keys(OUTPUTS), "Video"]);
  for (const [title, expected] of Object.entries(OUTPUTS)) {
    const lines = await runExample(page, title);
    const fitting = expected.map((line, at) => (line.test?.(lines[at]) ? lines[at] : line));
    assert.deepEqual(lines, fitting);
    if (title !== "Mandelbrot") continue;
    const brightness = await page.locator("#code-output canvas").evaluate((canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1);
      const ats = [0.99, 0.65].map((share) => 4 * Math.floor(share * canvas.width));
      return ats.map((at) => data[at] + data[at + 1] + data[at + 2]);
    });
    assert.ok(
      brightness[0] > 0 && brightness[1] === 0,
      `outside and inside the set: ${brightness}`,
    );
  }
  assert.deepEqual(page.complaints, []);
});

test("markup that a program prints or throws stays text, and an error names its line", async (t) => {
  const page = await visit(t, "code");
  await run(page, `const text = '${MARKUP}';\nconsole.log(text);\nthrow new Error(text);`);
  await assertSays(page, "code-status", /Failed/);
  assert.deepEqual(await output(page), [MARKUP, `Line 3: Error: ${MARKUP}`]);
  assert.equal(await page.locator("main img, main b").count(), 0);
});

test("long tensors are shortened, and odd values survive printing", async (t) => {
  const page = await visit(t, "code", { device: "cpu" });
  await run(
    page,
    `const { arange } = await import("situ/full");
    const loop = [];
    loop.push(loop);
    console.log(arange(100), { odd: [NaN, 1n] }, loop);`,
  );
  await assertSays(page, "code-status", /Finished/);
  assert.deepEqual(await output(page), [
    '[0, 1, 2, …, 97, 98, 99]  i64[100] on cpu {"odd":["NaN","1"]} (an object that contains itself)',
  ]);
});

test("a program that never ends can be stopped, and its output is bounded", async (t) => {
  const page = await visit(t, "code");
  await run(page, "for (let n = 0; ; n++) console.log(n);");
  await page.getByText("Only the first 1000 outputs").waitFor();
  await press(page, "Stop");
  await assertSays(page, "code-status", /Stopped/);
  assert.equal((await output(page)).length, 1001);
});

test("an error names its line, whenever it is found", async (t) => {
  const page = await visit(t, "code");
  const mistakes = [
    ["const = 1", /^Line 3: SyntaxError/],
    ['import { nothing } from "situ";', /^Line 3: SyntaxError: .*'situ' .*'nothing'/],
    ["x.matmul(x);", /^Line 3: SituError: matmul/],
    ['await tensor([7], "i32").embedding(x).data();', /^Line 3: SituError: /],
    ['console.log(tensor([7], "i32").embedding(x));', /^Line 3: SituError: /],
  ];
  for (const [mistake, message] of mistakes) {
    await run(page, `import { tensor } from "situ";\nconst x = tensor([[1, 2]]);\n${mistake}`);
    await assertSays(page, "code-status", /Failed/);
    assert.match((await output(page))[0], message);
  }
});

test("a program is not finished while its timers and promises run", async (t) => {
  const page = await visit(t, "code", { device: "gpu:0" });
  const programs = [
    'setTimeout(() => setTimeout(() => console.log("last"), 100), 100);',
    'let n = 0; const id = setInterval(() => ++n < 5 || (clearTimeout(id), console.log("last")), 20);',
    'fetch(location.href).then((response) => response.text()).then(() => console.log("last"));',
    `import { rand } from "situ";
    (async () => {
      for (let n = 0; n < 20; n++) await rand([999]).sum().item();
      console.log("last");
    })();`,
  ];
  for (const program of programs) {
    await page.locator("#code-status").evaluate((status) => {
      globalThis.atFinish = new Promise((resolve) => {
        const output = () => document.getElementById("code-output").textContent;
        const look = () => status.textContent.startsWith("Finished") && resolve(output());
        status.textContent = "";
        new MutationObserver(look).observe(status, { childList: true });
      });
    });
    await run(page, program);
    assert.equal(await page.evaluate(() => atFinish), "last", program);
  }
  for (const late of ["setTimeout(() => oops, 50)", "fetch(location.href).then(() => oops)"]) {
    await run(page, late);
    await assertSays(page, "code-status", /Failed/);
    assert.deepEqual(await output(page), ["Line 1: ReferenceError: oops is not defined"]);
  }
});

test("a stopped program keeps all that it printed", async (t) => {
  const page = await visit(t, "code", { device: "cpu" });
  await run(page, 'setInterval(() => {}, 10); console.log("ticking");');
  await page.locator("#code-output").getByText("ticking").waitFor();
  await press(page, "Stop");
  await assertSays(page, "code-status", /Stopped/);

  await run(
    page,
    `import { tensor } from "situ";
    console.log(tensor([123456, 1234567.5, 0.123456]));
    await new Promise((resume) => setTimeout(resume));
    console.log("unread:", tensor([1]));
    console.log("after");
    for (;;);`,
  );
  await page.locator("#code-output").getByText("after").waitFor();
  await press(page, "Stop");
  await assertSays(page, "code-status", /Stopped/);
  assert.deepEqual(await output(page), [
    "[123456, 1234568, 0.12346]  f32[3] on cpu",
    "unread: Tensor f32[1] on cpu",
    "after",
  ]);
});

test("the keyboard passes through the editor and reaches each panel, which fits a phone", async (t) => {
  const page = await visit(t, "code", { viewport: PHONE });
  await page.getByLabel("Program", { exact: true }).press("Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "code-output");

  await page.getByRole("link", { name: "Code" }).focus();
  for (const panel of ["code", "search", "chat", "model", "train", "bench", "shaders", "device"]) {
    await page.keyboard.press("Enter");
    await page.locator(`[data-panel=${panel}]`).waitFor();
    await assertFitsPhone(page, panel);
    await page.keyboard.press("Tab");
  }
  assert.deepEqual(page.complaints, []);
});
