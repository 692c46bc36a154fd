import { device, init, tensor, whyNoGpu } from "situ";

await init();
const gpu = device(whyNoGpu() ? "cpu" : "gpu");
console.log(whyNoGpu() ?? `${gpu} is ${gpu.info.adapter}`);

// A tensor made without a device is uncommitted.
const x = tensor([1, 42, 31337], "i32");
console.log(x, "committed:", x.committed);

// Naming a device commits a copy. x stays as it was.
const onCpu = x.to("cpu");
const onGpu = x.to(gpu);

// An uncommitted tensor follows a committed one into an op.
console.log(x.add(onCpu));
console.log(x.add(onGpu));

// Committed tensors never move by themselves.
try {
  console.log(onGpu.add(onCpu));
} catch (error) {
  console.log(`${error.kind}: ${error.message}`);
}

// So every copy between devices is one that you can see.
console.log(onGpu.add(onCpu.to(gpu)));
