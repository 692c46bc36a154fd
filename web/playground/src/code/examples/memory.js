import { init, memory, ones, tidy } from "situ";

await init();
const live = () => `${memory().handles} live`;

const x = ones([256, 256]);
console.log("At first:", live());

// tidy frees all that its function made, except the result.
const y = tidy(() => x.add(1).mul(x).softmax().sum());
console.log("After tidy:", live());
console.log(y);

// dispose frees one tensor. `using y = …` calls it at the end of a block.
y.dispose();
console.log("After dispose:", live());

try {
  y.add(1);
} catch (error) {
  console.log(`${error.kind}: ${error.message}`);
}
