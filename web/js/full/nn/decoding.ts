// The parts of a decoder that deal in positions.

import { atMost, checkOptions, expected } from "../../checks.js";
import { callAs } from "../../engine.js";
import { Hold, Resource } from "../../memory.js";
import type { AttentionOptions } from "../../ops.js";
import type { Tensor } from "../../tensor.js";
import { applying, type LayerOptions, Maker } from "./arguments.js";

export interface RotaryOptions {
  /** The default is 10,000. */
  base?: number;
  /** Whether neighbours are turned together, and not one element of each half. */
  interleaved?: boolean;
}

/** Rotary position embedding, for queries or keys `[.., length, size]`. */
export class Rotary {
  readonly size: number;
  readonly base: number;
  readonly interleaved: boolean;

  constructor(size: number, options?: RotaryOptions) {
    atMost(2, "Rotary", arguments);
    const make = new Maker("Rotary", options, "base interleaved");
    if (make.count("size", size, 2) % 2) expected("Rotary", "size", "even", size);
    this.size = size;
    this.base = make.number("base", 10_000);
    this.interleaved = make.flag("interleaved", false);
  }

  /** `position` is that of the first row, by default 0. */
  forward(x: Tensor, position?: number): Tensor {
    return applying("Rotary", arguments, 2, () =>
      callAs("Rotary", "rotate", x, this.size, this.base, this.interleaved, position),
    );
  }
}

/** The keys and values that a decoder has seen, written in place. `tidy` and `moveTo` leave it alone. */
export class KvCache<S extends string = string> extends Resource {
  constructor(
    shape: readonly [batch: number, heads: number, capacity: number, size: number],
    options?: LayerOptions<S>,
  ) {
    atMost(2, "KvCache", arguments);
    checkOptions("KvCache", options, ["to"]);
    super(new Hold(callAs("KvCache", "newKvCache", shape, options?.to), true));
  }

  /** The positions that it holds. */
  get length(): number {
    return callAs("length", "cacheLength", this);
  }

  get capacity(): number {
    return callAs("capacity", "cacheCapacity", this);
  }

  /** Appends `keys` and `values`, and attends causally to all that it holds. Each is `[batch, heads, count, size]`. */
  attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    options?: Pick<AttentionOptions, "mask" | "scale">,
  ): Tensor {
    atMost(4, "attend", arguments);
    return callAs("attend", "cacheAttend", this, queries, keys, values, options);
  }

  append(keys: Tensor, values: Tensor): void {
    atMost(2, "append", arguments);
    callAs("append", "cacheAppend", this, keys, values);
  }

  contents(): [keys: Tensor, values: Tensor] {
    atMost(0, "contents", arguments);
    return callAs("contents", "cacheContents", this);
  }

  /** Forgets all but the first `length` positions. */
  truncate(length: number): void {
    atMost(1, "truncate", arguments);
    callAs("truncate", "cacheTruncate", this, length);
  }
}
