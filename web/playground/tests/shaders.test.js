import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { assertSays, MARKUP, press, setUp } from "./support/playground.js";

const { visit } = await setUp({ gpu: true });
const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url));
const published = (name) => String(read(`crates/cli/tests/shaders/${name}`));

test("shaders", async (t) => {
  const page = await visit(t, "shaders");
  const rows = page.locator("#shaders-results li");
  async function rank([a, b, options], pattern) {
    await page.getByLabel("a.wgsl").fill(a);
    await page.getByLabel("b.wgsl").fill(b);
    await page.getByLabel("Options").fill(options);
    await press(page, "Rank");
    await assertSays(page, "shaders-status", pattern);
  }

  await t.test("the example's scans confirm each other, and each pass has a time", async () => {
    await press(page, "Rank");
    await assertSays(page, "shaders-status", /^3 timed, 0 rejected/);
    const text = await rows.filter({ hasText: "a.wgsl BLOCK=128" }).textContent();
    const timed = ["Checked", "scan_blocks", "scan_sums", "add_sums"].map((x) => `${x}[\\d.]+ ms`);
    assert.match(text, new RegExp(`${timed.join("")}Portable$`));
  });

  await t.test("a picture fills a texture, and a bug is shown where it is", async () => {
    const picture = { name: "in.png", mimeType: "image/png", buffer: read("docs/desktop.png") };
    await page.locator("#shaders-files").setInputFiles(picture);
    const sobel = published("sobel.wgsl");
    const wrong = sobel.replace("length(slope)", "length(slope) + f32(all(id.xy == vec2(4, 2)))");
    await rank([sobel, wrong, "--input in.png"], /^0 timed, 2 rejected/);
    assert.match(await rows.first().textContent(), /source\[800×400].*red at \(4, 2\) of `edges`/);
    const twoPixels = (canvas) => [...canvas.getContext("2d").getImageData(2, 1, 2, 1).data];
    const levels = await rows.first().getByRole("img").evaluate(twoPixels);
    assert.deepEqual(levels.slice(0, 4), [255, 0, 0, 255]);
    assert.notEqual(levels[4], 255);
  });

  await t.test("an indirect pass and a subgroup's election run", async () => {
    const passes = published("cull.passes")
      .replace("cull.wgsl:", "")
      .replace(/^/gm, "// situ bench: ");
    const cull = `${passes}\n${published("cull.wgsl")}`;
    await rank([cull, cull.replace("+ 31u", "+ 63u"), ""], /^2 timed/);
    const sizes = "--length values=1000 --length totals=8 --threads 1000";
    await rank([published("subgroup_sum.wgsl"), "", sizes], /^1 timed/);
  });

  await t.test("a mistake is named, as text, and the drafts outlast a reload", async () => {
    await rank(["fn main( {}", "", ""], /^a\.wgsl: line 1, column 10: expected/);
    await rank([published("sobel.wgsl"), "", `--input ${MARKUP}`], /there is no file <img src=/);
    assert.equal(await page.locator("[data-panel=shaders] :is(img, b)").count(), 0);
    await page.reload();
    await page.locator("[data-panel=shaders]").waitFor();
    assert.equal(await page.getByLabel("a.wgsl").inputValue(), published("sobel.wgsl"));
    await rank(["fn main( {}", "", ""], /expected/);
    await press(page, "Restore the example");
    assert.equal(await page.locator("#shaders-status").textContent(), "");
    assert.deepEqual(page.complaints, []);
  });
});
