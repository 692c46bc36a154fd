import { arange, einsum, init, tensor } from "situ";

await init();

// Ops have PyTorch's meanings, and broadcast as they do there.
const x = arange(6, "f32").reshape([2, 3]);
console.log(x);
console.log(x.sub(x.mean(-1, true)));
console.log(x.matmul(x.t()));
console.log(einsum("ij,ij->i", [x, x]));

const [best, where] = tensor([3, 9, 1, 7]).topk(2);
console.log(best);
console.log(where);

// Reading is the only thing that waits for the device.
console.log("The sum is", await x.sum().item());

// A mistake is caught at the call, and names the way out.
try {
  x.matmul(x);
} catch (error) {
  console.log(`${error.kind}: ${error.message}`);
}
