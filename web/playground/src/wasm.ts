// The engine's code, compiled once for the page and all its workers. That also spares Firefox,
// where ending a worker as it compiles a stream stalls every later compile.

const url = new URL("../../dist/full.wasm", import.meta.url);

/** Without it, `init` loads the file in its own way, or says why it cannot. */
export let wasm: WebAssembly.Module | undefined;

export async function compile(): Promise<void> {
  wasm = await WebAssembly.compileStreaming(fetch(url)).catch(() => undefined);
}
