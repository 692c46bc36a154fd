import { Adam, init, linspace, Param, tensor, tidy } from "situ";

await init();

// "grad" makes a leaf. The slope of t³ is 3t².
const t = tensor([1, 2, 3], "grad");
console.log(t.pow(3).sum().backward().get(t));

// A model is any object that holds parameters. Fit y = 3x - 1.
const x = linspace(-1, 1, 64);
const y = x.mul(3).sub(1);
const line = { slope: new Param(tensor(0)), offset: new Param(tensor(0)) };
const optimizer = new Adam(0.2);

for (let step = 0; step < 120; step++) {
  tidy(() => {
    const loss = x.mul(line.slope).add(line.offset).mseLoss(y);
    if (step % 20 === 0) console.log(`step ${step}, loss`, loss);
    optimizer.step(line, loss.backward());
  });
}

const [slope, offset] = [await line.slope.item(), await line.offset.item()];
console.log(`slope ${slope.toFixed(1)}, offset ${offset.toFixed(1)}`);
