import { device, init, tensor, whyNoGpu } from "situ";

await init();

// A tensor made without a device is uncommitted.
const x = tensor([1, 42, 31337], "i32");
console.log(x, "committed:", x.committed);

// Naming a device commits a copy. x stays as it was.
const onCpu = x.to("cpu");

// An uncommitted tensor follows a committed one into an op.
console.log(x.add(onCpu));

if (whyNoGpu()) {
  console.log("The rest needs a second device.", whyNoGpu());
} else {
  const gpu = device("gpu");
  const onGpu = x.to(gpu);
  console.log(`${gpu} is ${gpu.info.adapter}`);
  console.log(x.add(onGpu));

  // Committed tensors never move by themselves.
  try {
    console.log(onGpu.add(onCpu));
  } catch (error) {
    console.log(`${error.kind}: ${error.message}`);
  }

  // So every copy between devices is one that you can see.
  console.log(onGpu.add(onCpu.to(gpu)));
}
