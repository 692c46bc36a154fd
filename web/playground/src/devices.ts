// The choice of device, which is Situ's default device, and recovery when the GPU is lost.

import * as situ from "situ/full";
import { byId, element, messageOf, say } from "./dom.ts";
import { compile, wasm } from "./wasm.ts";

const ONLY_SOFTWARE =
  "This browser’s only GPU is imitated in software, which is slow, so the page starts on the CPU. To try that GPU, choose it under “Run on”.";

const notice = byId("notice");
const chooser = byId<HTMLSelectElement>("runs-on");
const listeners: ((lost: boolean) => void)[] = [];

/** Calls `listener` when another device is chosen, or when the tensors of the chosen one are lost. */
export function onDeviceChange(listener: (lost: boolean) => void): void {
  listeners.push(listener);
}

/** The devices that work, which a GPU that could not be reopened does not. */
export function usableDevices(): situ.Device[] {
  return [...chooser.options].map(({ value }) => situ.device(value));
}

export async function start(): Promise<void> {
  say(notice, "Loading Situ…");
  await compile();
  const first = await situ.init({ wasm });
  // A visitor needs only the reason, and not the names of devices around it.
  const why = situ.whyNoGpu()?.replace(/^no device \S+: |; available: .*/g, "");
  if (why) announce(`Everything runs on the CPU here, since ${why}.`);
  else if (first.kind === "cpu") announce(ONLY_SOFTWARE);
  else say(notice, "");
  for (const device of situ.devices()) {
    const label =
      device.kind.toUpperCase() + (device.info.type === "software" ? " (software)" : "");
    const option = element("option", { value: device.name }, label);
    chooser.append(option);
    device.onLost(() => recover(device, option));
  }
  chooser.value = first.name;
  chooser.onchange = () => choose(false);
}

function announce(text: string): void {
  const dismiss = element("button", { type: "button" }, "Dismiss");
  dismiss.onclick = () => say(notice, "");
  notice.replaceChildren(`${text} `, dismiss);
}

function choose(lost: boolean): void {
  situ.setDefaultDevice(chooser.value);
  for (const listener of listeners) listener(lost);
}

async function recover(gpu: situ.Device, option: HTMLOptionElement): Promise<void> {
  const wasChosen = option.selected;
  say(notice, "The GPU was lost. Reopening it…");
  try {
    await gpu.reopen();
    announce("The GPU was lost, and is back.");
  } catch (error) {
    option.remove();
    announce(`The GPU was lost, so everything now runs on the CPU. ${messageOf(error)}`);
  }
  choose(wasChosen);
}
