import assert from "node:assert/strict";
import { test } from "node:test";
import { WITH_CANVASES } from "../../tests/support/browser.js";
import { assertSays, press, setUp } from "./support/playground.js";

const { visit } = await setUp({ gpu: true, args: WITH_CANVASES });

/** The middle of a row of the program's screen, in tenths of red and green, once it is 8 wide. */
function middle() {
  const screen = document.querySelector("#code-output canvas");
  if (screen?.width !== 8) return document.querySelector("#code-output .error")?.textContent;
  const context = new OffscreenCanvas(8, 5).getContext("2d");
  context.drawImage(screen, 0, 0);
  const { data } = context.getImageData(2, 2, 4, 1);
  return data[3] && [0, 1, 4, 5, 8, 9, 12, 13].map((at) => Math.round(data[at] / 25.5)).join();
}

test("the Video example outlines the user's camera on the CPU, and picture on the GPU", async (t) => {
  const page = await visit(t, "code", { device: "cpu" });
  // Half black and half red, as a camera and as a file.
  const png = await page.evaluate(() => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 8, height: 5 });
    const context = canvas.getContext("2d");
    context.fillRect(0, 0, 8, 5);
    context.fillStyle = "red";
    const paint = () => context.fillRect(4, 0, 4, 5);
    paint();
    setInterval(paint, 100);
    navigator.mediaDevices.getUserMedia = async () => (globalThis.camera = canvas.captureStream());
    return canvas.toDataURL().split(",")[1];
  });
  const assertOutlined = async () => {
    // Black, the two sides of the edge, and red at 30%.
    assert.equal(await (await page.waitForFunction(middle)).jsonValue(), "0,0,10,10,10,10,3,0");
    await press(page, "Stop");
    await assertSays(page, "code-status", /Stopped/);
  };
  await press(page, "Video");
  await press(page, "Camera");
  await assertOutlined();
  assert.equal(await page.evaluate(() => camera.active), false);

  const pick = (name, buffer) =>
    page.getByLabel("Your picture").setInputFiles({ name, mimeType: "image/png", buffer });
  await pick("bad.png", Buffer.from("no picture"));
  await assertSays(page, "film-status", /Cannot show bad\.png/);
  await pick("good.png", Buffer.from(png, "base64"));
  await page.locator("#film-status").waitFor({ state: "hidden" });
  await Promise.all([page.waitForEvent("worker"), press(page, "Run")]);
  // The example starts again on the device that is chosen as it runs.
  await Promise.all([page.waitForEvent("worker"), page.getByLabel("Run on").selectOption("gpu:0")]);
  await assertOutlined();
  assert.deepEqual(page.complaints, []);
});
