// What a language model says, as it says it.

/** Why a reply ended: the model had said all, it reached `maxTokens` or the end of the context, or it was stopped. */
export type Ending = "finished" | "length" | "cancelled";

/** @internal */
export type Hear = (piece: string, tokens: number[], forgotten: number) => void;

/** The pieces of a reply, in whole characters. It is made whether or not it is read, until a loop over it is left. */
export class Reply implements AsyncIterable<string> {
  /** Its tokens so far, with the one that finished it. */
  readonly tokens: number[] = [];
  /** How many old messages were left out to make room for it. */
  forgotten = 0;
  /** It is set once the reply has ended without an error. */
  ending?: Ending;
  readonly #pieces: string[] = [];
  readonly #ended: Promise<unknown>;
  #isLeft = false;
  #listeners: (() => void)[] = [];

  /** @internal */
  constructor(speak: (hear: Hear, isLeft: () => boolean) => Promise<Ending>) {
    const hear: Hear = (piece, tokens, forgotten) => {
      this.tokens.push(...tokens);
      this.forgotten = forgotten;
      if (piece) this.#pieces.push(piece);
      this.#wake();
    };
    this.#ended = speak(hear, () => this.#isLeft).then((ending) => (this.ending = ending));
    // A failure is thrown at whoever reads the reply.
    this.#ended.catch(() => {});
  }

  /** All of its text, once it has ended. */
  async text(): Promise<string> {
    await this.#ended;
    return this.#pieces.join("");
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string, void> {
    try {
      for (let read = 0; read < this.#pieces.length || !this.ending;) {
        if (read < this.#pieces.length) yield this.#pieces[read++];
        else
          await Promise.race([
            this.#ended,
            new Promise<void>((wake) => this.#listeners.push(wake)),
          ]);
      }
    } finally {
      this.#isLeft = true;
      await this.#ended;
    }
  }

  #wake(): void {
    for (const wake of this.#listeners.splice(0)) wake();
  }
}
