// all-MiniLM-L6-v2: a BERT encoder whose mean state, scaled to length 1, stands for a text.

import { type Tensor, tensor, tidy } from "situ/full";

const [LAYERS, HEADS, EPSILON] = [6, 12, 1e-12];
export const WIDTH = 384;

export type Weights = Map<string, Tensor>;

/** Embeds texts, given as token ids. The result is `[texts, WIDTH]`. */
export function embed(weights: Weights, texts: number[][]): Tensor {
  const get = (name: string): Tensor => {
    const weight = weights.get(name);
    if (!weight) throw new Error(`The model lacks ${name}. Reload the page to download it again.`);
    return weight;
  };
  const linear = (x: Tensor, name: string) => x.linear(get(`${name}.weight`), get(`${name}.bias`));
  const norm = (x: Tensor, name: string) =>
    x.layerNorm(WIDTH, get(`${name}.LayerNorm.weight`), get(`${name}.LayerNorm.bias`), EPSILON);

  function layer(x: Tensor, name: string, mask: Tensor): Tensor {
    const [query, key, value] = ["query", "key", "value"].map((part) =>
      linear(x, `${name}.attention.self.${part}`)
        .reshape([texts.length, -1, HEADS, WIDTH / HEADS])
        .transpose(1, 2),
    );
    const mixed = query.attention(key, value, { mask }).transpose(1, 2).reshape(x.shape);
    const attended = linear(mixed, `${name}.attention.output.dense`);
    const hidden = norm(attended.add(x), `${name}.attention.output`);
    const inner = linear(hidden, `${name}.intermediate.dense`).gelu();
    return norm(linear(inner, `${name}.output.dense`).add(hidden), `${name}.output`);
  }

  return tidy(() => {
    const length = Math.max(...texts.map((ids) => ids.length));
    const padded = <T>(cell: (id?: number) => T) =>
      texts.map((ids) => Array.from({ length }, (_, at) => cell(ids[at])));
    const ids = tensor(
      padded((id) => id ?? 0),
      "i32",
    );
    const isToken = tensor(padded((id) => id !== undefined));

    const table = (name: string) => get(`embeddings.${name}_embeddings.weight`);
    let x = ids.embedding(table("word")).add(table("token_type").at(0));
    x = norm(x.add(table("position").narrow(0, 0, length)), "embeddings");
    const mask = isToken.reshape([texts.length, 1, 1, length]);
    for (let index = 0; index < LAYERS; index++) x = layer(x, `encoder.layer.${index}`, mask);

    // The sum has the direction of the mean.
    const total = x.mul(isToken.unsqueeze(-1)).sum(1);
    return total.div(total.norm(2, -1, true));
  });
}
