// The conformance corpus, with an engine of its own. It is not part of the npm package.

import instantiate, { Corpus, shaders } from "#conformance";

/** The families whose ops the lean build has. Each is `cases/NAME.jsonl` and `cases/NAME.safetensors`. */
export const FAMILIES = [
  "creation",
  "unary",
  "binary",
  "reduction",
  "shape",
  "indexing",
  "linalg",
  "nn",
  "singular",
];

export interface Report {
  /** The device's name and adapter. */
  device: string;
  /** The cases to run. */
  total: number;
  passed: number;
  /** Cases in a dtype that the device lacks. */
  skipped: number;
  failures: { id: string; reason: string }[];
  /** Shaders compiled. */
  pipelines: number;
}

export interface RunOptions {
  /** Whether to run a case, by its id and its place in the corpus. */
  filter?: (id: string, index: number) => boolean;
  onProgress?: (soFar: Report) => void;
  /** Ends the run early. The report so far is returned, unless the cases are still downloading. */
  signal?: AbortSignal;
}

/** Runs the corpus, gradients included, and lets the page breathe between cases. */
export async function runCorpus(device: "cpu" | "gpu", options: RunOptions = {}): Promise<Report> {
  const { filter = () => true, onProgress, signal } = options;
  await load();
  const corpus = await Corpus.on(device);
  try {
    const files = await Promise.all(
      FAMILIES.map((name) =>
        Promise.all([get(`cases/${name}.jsonl`, signal), get(`cases/${name}.safetensors`, signal)]),
      ),
    );
    for (const [lines, tensors] of files) corpus.add(lines, tensors);
    const cases = [...corpus.ids().entries()].filter(([index, id]) => filter(id, index));
    const report: Report = {
      device: corpus.device(),
      total: cases.length,
      passed: 0,
      skipped: 0,
      failures: [],
      pipelines: 0,
    };
    let breathed = performance.now();
    for (const [index, id] of cases) {
      if (signal?.aborted) break;
      const outcome = await corpus.run(index);
      if (outcome === "passed" || outcome === "skipped") report[outcome]++;
      else report.failures.push({ id, reason: outcome });
      report.pipelines = corpus.pipelines();
      if (performance.now() - breathed > 50) {
        onProgress?.(report);
        await new Promise((resume) => setTimeout(resume));
        breathed = performance.now();
      }
    }
    onProgress?.(report);
    return report;
  } finally {
    corpus.free();
  }
}

/** The name and WGSL of each variant of Situ's shaders that some browser can be given. */
export async function shaderVariants(): Promise<[name: string, source: string][]> {
  await load();
  return shaders() as [string, string][];
}

let loading: Promise<unknown> | undefined;

function load(): Promise<unknown> {
  return (loading ??= get("conformance.wasm")
    .then((bytes) => instantiate({ module_or_path: bytes }))
    .catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
}

async function get(path: string, signal?: AbortSignal): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(new URL(path, import.meta.url), { signal });
  if (!response.ok)
    throw new Error(`cannot fetch ${response.url}: the server answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
