import { defaultDevice } from "situ/full";
import { onDeviceChange, usableDevices } from "../devices.ts";
import { byId, showFacts } from "../dom.ts";
import "./conformance.ts";
import { adapterFacts, limitFacts } from "./facts.ts";

const lose = byId("lose-device");

function show(): void {
  // The corpus runs on the chosen device, so no other's facts may stand beside its report.
  const device = defaultDevice();
  const gpu = usableDevices().find(({ kind }) => kind === "gpu");
  showFacts(byId("adapter"), adapterFacts(device));
  showFacts(byId("limits"), limitFacts(device));
  lose.hidden = !gpu;
  lose.onclick = () => gpu?.webgpu?.destroy();
}

onDeviceChange(show);
show();
