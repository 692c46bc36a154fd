// The Rust names that only the messages of `situ/full` hold. These become JavaScript's.

import { host } from "../host.js";
import { camelCase } from "../wording.js";

const QUOTED =
  /(?<!option )`(binary_cross_entropy_with_logits|diag_embed|from_bytes|load_tensors|log_target|move_to|qr_complete|svd_full|vector_norm|view_as_real|zero_infinity)`/g;

/** Ops whose name is not Rust's in camel case. */
const RENAMED: Partial<Record<string, string>> = {
  i: "index",
  isclose: "isClose",
  isin: "isIn",
  isneginf: "isNegInf",
  isposinf: "isPosInf",
  unique_along: "unique",
};

const { error } = host;
host.error = (kind, message) =>
  error(
    kind,
    message
      .replace(/^\w+(?=:)/, (op) => (Object.hasOwn(RENAMED, op) && RENAMED[op]) || op)
      .replace(QUOTED, camelCase)
      .replace(/^sample: (\w+)/, (_, name: string) => `generate: ${camelCase(name)}`)
      .replace(
        "load the model from its path",
        "only the main graph's weights may be, so save the model with the others inside it",
      )
      .replace(", or untie them with `deep_clone`", ", or give each a `Param` of its own"),
  );
