import { defaultDevice } from "situ/full";
import { onDeviceChange } from "../devices.ts";
import { byId, complain, element, isDeviceLost, say, showFacts, toggles } from "../dom.ts";
import { Net } from "./net.ts";
import { drawBoundary, drawLossCurve } from "./plots.ts";
import { makePoints, type Point, setNames } from "./points.ts";

const [STEPS_PER_FRAME, STEPS_PER_RUN] = [2, 600];

const chooser = byId<HTMLSelectElement>("train-data");
const status = byId("train-status");
const panel = status.closest("section") as HTMLElement;
let current: { net: Net; points: Point[]; losses: number[] };

async function draw(): Promise<void> {
  const { net, points, losses } = current;
  const [accuracy, chances] = await net.predict();
  if (net !== current.net) return;
  drawBoundary(byId("boundary"), chances, points);
  drawLossCurve(byId("loss-curve"), losses);
  showFacts(byId("train-figures"), {
    Step: String(losses.length),
    Loss: losses.at(-1)?.toFixed(4) ?? "–",
    Correct: `${Math.floor(100 * accuracy)}%`,
    Device: defaultDevice().name,
  });
}

async function startOver(): Promise<void> {
  const points = makePoints(chooser.value);
  const net = new Net(points);
  current?.net.dispose();
  current = { net, points, losses: [] };
  say(status, "");
  await draw();
}

/** While the GPU is still being reopened this fails quietly, and is called again. */
async function replaceLostNet(): Promise<void> {
  await startOver().catch((error) => isDeviceLost(error) || Promise.reject(error));
  say(status, "The weights were lost with the GPU, so this is a new net.");
}

/** Takes one frame's steps, and tells whether they end a run. */
async function advance(): Promise<boolean> {
  const { net, losses } = current;
  try {
    losses.push(...(await net.train(STEPS_PER_FRAME)));
    await draw();
  } catch (error) {
    if (!isDeviceLost(error)) throw error;
    // The GPU need not be the chosen device: the optimizer's state leaves it only at a step.
    if (net === current.net) await replaceLostNet();
    return false;
  }
  return losses.length % STEPS_PER_RUN === 0;
}

async function train(signal: AbortSignal): Promise<void> {
  do {
    await new Promise(requestAnimationFrame);
    signal.throwIfAborted();
    // Behind another panel it waits, so as not to slow that one.
  } while (panel.hidden || !(await advance()));
  say(status, `Paused after ${current.losses.length} steps. Train again to go on.`);
}

async function followDevice(lost: boolean): Promise<void> {
  if (lost) return replaceLostNet();
  current.net.moveTo(defaultDevice());
  return draw();
}

const report = (work: Promise<void>) => work.catch((error) => complain(status, error));

chooser.append(...setNames.map((name) => element("option", {}, name)));
chooser.onchange = byId("train-reset").onclick = () => report(startOver());
onDeviceChange((lost) => report(followDevice(lost)));
toggles(byId("train-toggle"), status, train);
await report(startOver());
