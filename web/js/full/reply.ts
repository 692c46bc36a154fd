// What a language model says, as it says it.

/** Why a reply ended: the model had said all, it reached `maxTokens` or the end of the context, or it was stopped. */
export type Ending = "finished" | "length" | "cancelled";

/** @internal */
export type Hear = (piece: string, tokens: number[], forgotten: number) => void;

interface State {
  pieces: string[];
  listeners: (() => void)[];
  forgotten: number;
  isLeft: boolean;
  ending?: Ending;
  ended?: Promise<unknown>;
}

/** The pieces of a reply, in whole characters. It is made whether or not it is read, until a loop over it is left. */
export class Reply implements AsyncIterable<string> {
  /** Its tokens so far, with the one that finished it. */
  readonly tokens: number[] = [];
  /** @internal A function, since frameworks' proxies leave those alone. */
  readonly state: () => State;

  /** @internal */
  constructor(speak: (hear: Hear, isLeft: () => boolean) => Promise<Ending>) {
    const state: State = { pieces: [], listeners: [], forgotten: 0, isLeft: false };
    const hear: Hear = (piece, tokens, forgotten) => {
      this.tokens.push(...tokens);
      state.forgotten = forgotten;
      if (piece) state.pieces.push(piece);
      for (const wake of state.listeners.splice(0)) wake();
    };
    this.state = () => state;
    state.ended = speak(hear, () => state.isLeft).then((ending) => (state.ending = ending));
    // A failure is thrown at whoever reads the reply.
    state.ended.catch(() => {});
  }

  /** How many old messages were left out to make room for it. */
  get forgotten(): number {
    return this.state().forgotten;
  }

  /** It is set once the reply has ended without an error. */
  get ending(): Ending | undefined {
    return this.state().ending;
  }

  /** All of its text, once it has ended. */
  async text(): Promise<string> {
    await this.state().ended;
    return this.state().pieces.join("");
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string, void> {
    const state = this.state();
    const { pieces, listeners, ended } = state;
    try {
      for (let read = 0; read < pieces.length || !state.ending;) {
        if (read < pieces.length) yield pieces[read++];
        else await Promise.race([ended, new Promise<void>((wake) => listeners.push(wake))]);
      }
    } finally {
      state.isLeft = true;
      await ended;
    }
  }
}
