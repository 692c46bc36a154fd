// The engine's messages name Rust's functions and options. These become JavaScript's.

export const camelCase = (name: string): string =>
  name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

/** Only these are renamed past the first word, since a message may also quote the user's names. */
const QUOTED =
  /(?<!option )`(output_padding|conv_transpose2d|logical_not|running_\w+|no_grad|retain_graph|pos_weight|ignore_index|label_smoothing|set_memory_budget)`/g;

/** `caller` replaces the name at the start, where that is not what the user called. */
export function reword(message: string, caller?: string): string {
  const named = message
    .replace(/^split_\w+/, "split")
    .replace(/^\w+(?=:| takes)/, (name) => caller ?? camelCase(name));
  if (/^(kernel|run)\b/i.test(named))
    return named.replace(/(?<=(with|`,| or) `(input|output|param))`/g, "s`");
  return (
    named
      .replace(QUOTED, camelCase)
      .replace("`keep` must", "`keepDim` must")
      .replace("use `*`", "use `mul`")
      .replace(/^(zeros|ones|eye|full|rand\w*): `options`.* \d+$/, "$&; sizes go in one array")
      // The engine names a line of Rust there. Here the stack tells.
      .replace(/(guard refused .*) at \S+;/, "$1;")
  );
}
