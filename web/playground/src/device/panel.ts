import { onDeviceChange, usableDevices } from "../devices.ts";
import { byId, showFacts } from "../dom.ts";
import "./conformance.ts";
import { adapterFacts, limitFacts } from "./facts.ts";

const lose = byId("lose-device");

function show(): void {
  const device = usableDevices().at(-1);
  if (!device) return;
  showFacts(byId("adapter"), adapterFacts(device));
  showFacts(byId("limits"), limitFacts(device));
  lose.hidden = device.kind === "cpu";
  lose.onclick = () => device.webgpu?.destroy();
}

onDeviceChange(show);
show();
