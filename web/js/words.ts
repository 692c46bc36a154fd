// Reads the strings that name devices and options as the engine does, so that a wrong one is a type error.

import type { MoreDTypes } from "./more.js";
import type { DeviceName, DType, MemoryFormat } from "./types.js";

/** The words that set each option, with their other spellings. */
interface Words {
  device: DeviceName;
  dtype:
    | DType
    | MoreDTypes[keyof MoreDTypes]
    | `${"int" | "uint"}${8 | 32}`
    | `float${"" | 16 | 32 | 64}`
    | `bfloat${"" | 16}`
    | ("byte" | "char" | "int" | "int64" | "long" | "half" | "double");
  grad: "grad" | "nograd";
  memoryFormat: MemoryFormat | "channel2d" | "channel3d";
  layout: "strided";
  pin: "pinned" | "unpinned";
}

/** Whether the compiler knows only that it is some string. */
type IsOpen<Word extends string> = {} extends Record<Word, true> ? true : false;

type OptionOf<Word> = { [Key in keyof Words]: Word extends Words[Key] ? Key : never }[keyof Words];

/** Whether each word of `Text` sets another one of the options that are `Left`. */
type Sets<Text extends string, Left> = Text extends `${infer Before},${infer After}`
  ? Sets<`${Before} ${After}`, Left>
  : Text extends `${infer Word} ${infer Rest}`
    ? Sets<Word, Left> | Sets<Rest, Exclude<Left, OptionOf<Word>>>
    : Text extends "" | Words[Left & keyof Words]
      ? true
      : IsOpen<Text>;

/** `Text` if it is right. If not, some right ones, for the compiler's message and for completion. */
type Checked<Text extends string, Allowed, Hints> = Text extends Hints
  ? Text
  : string extends Text
    ? Text
    : Sets<Lowercase<Text>, Allowed> extends true
      ? Text
      : Hints;

export type CheckedDevice<Name extends string> = Checked<Name, "device", "cpu" | "gpu">;

export type CheckedOptions<Text extends string> = Text extends OptionWords
  ? Text
  : Checked<Text, keyof Words, "cpu" | "gpu" | DType | Words["grad"] | MemoryFormat>;

type InAnyOrder<A extends string, B extends string> = A | B | `${A} ${B}` | `${B} ${A}`;
type Around<Word extends string, A extends string, B extends string> =
  | InAnyOrder<Word, InAnyOrder<A, B>>
  | `${A} ${Word} ${B}`
  | `${B} ${Word} ${A}`;

/** A device, a dtype and `grad` in any order, with a memory format before or after them. */
export type OptionWords = InAnyOrder<
  Around<"cpu" | "gpu" | "gpu:0", DType, Words["grad"]>,
  MemoryFormat
>;
