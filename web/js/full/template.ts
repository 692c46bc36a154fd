// A model's chat template, run as transformers runs it.

import { Interpreter, Template } from "@huggingface/jinja";
import { SituError } from "../error.js";
import { reason } from "../stream.js";

/** The steps that a template may take for each message, and once more. Real ones take hundreds. */
const FUEL = 100_000;

let fuel = 0;

// The library has no such limit of its own. This copy of it is the package's alone.
const { evaluate } = Interpreter.prototype;
Interpreter.prototype.evaluate = function (...args: unknown[]): unknown {
  if (fuel-- === 0) throw new Error("it runs for too long");
  return evaluate.apply(this, args);
};

/** It is given the source with the start and end tokens, and then each message's role and content. */
export function render([[source, bos_token, eos_token], ...pairs]: string[][]): string {
  const messages = pairs.map(([role, content]) => ({ role, content }));
  fuel = FUEL * (messages.length + 1);
  try {
    const variables = {
      messages,
      bos_token,
      eos_token,
      add_generation_prompt: true,
      tools: null,
      documents: null,
    };
    return new Template(source).render(variables);
  } catch (cause) {
    throw new SituError(
      "Format",
      `the model's chat template failed: ${reason(cause).slice(0, 300)}`,
      { cause },
    );
  }
}
