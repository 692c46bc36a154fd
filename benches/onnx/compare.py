"""compare.py SITU FOLDER [NAME...]: runs the models of export.py on Situ and on ONNX Runtime.

Each engine gets a process of its own, in turns, and its best round counts. A ratio above 1 is in
Situ's favour. ONNX Runtime's memory is counted from after Python has imported it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROUNDS = 3
SECONDS = 0.5
Figures = dict[str, float]


def peak_mb() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def time_onnx_runtime(model: str, inputs: str) -> None:
    import onnxruntime

    before, options = peak_mb(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    load_ms = (time.perf_counter() - start) * 1e3
    feed = dict(np.load(inputs))
    session.run(None, feed)
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    figures = {"load_ms": load_ms, "median_ms": statistics.median(times) * 1e3}
    print(json.dumps(figures | {"peak_mb": peak_mb() - before, "repeat": len(times)}))


def figures_of(*command: object) -> Figures:
    return json.loads(subprocess.check_output([str(word) for word in command]))


def error(found: Path, expected: Path) -> float:
    """The largest relative error of an output."""
    ours, theirs = np.load(found), np.load(expected)
    return max(
        float(np.linalg.norm(ours[name] - x) / np.linalg.norm(x))
        if ours[name].shape == x.shape
        else np.inf
        for name, x in theirs.items()
    )


def compare(situ: str, folder: Path, size: int, scratch: Path) -> list[float]:
    model, inputs = folder / "model.onnx", folder / f"input_{size}.npz"
    outputs, memory = scratch / "outputs.npz", scratch / "memory"
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(figures_of(sys.executable, __file__, "--onnx-runtime", model, inputs))
        timed = ["/usr/bin/time", "--format=%M", f"--output={memory}", situ, "run", model]
        flags = ["--input", inputs, "--output", outputs, "--repeat", theirs[-1]["repeat"]]
        ours.append(figures_of(*timed, *flags, "--device=cpu", "--json"))
        ours[-1]["peak_mb"] = int(memory.read_text()) / 1024
    cells, ratios = [], []
    for key in ("median_ms", "load_ms", "peak_mb"):
        a, b = (min(figures[key] for figures in side) for side in (ours, theirs))
        cells.append(f"{a:8.1f} {b:7.1f} {b / a:5.2f}")
        ratios.append(b / a)
    wrong = error(outputs, folder / f"output_{size}.npz")
    print(f"{folder.name:16}{size}", *cells, f"{wrong:8.0e}", flush=True)
    return ratios


def main(situ: str, root: str, *names: str) -> None:
    folders = [Path(root, name) for name in names] or sorted(Path(root).iterdir())
    titles = ("run, ms", "load, ms", "peak, MiB")
    print("Situ, then ORT   ", *(f"{title:>22}" for title in titles), "   error")
    with tempfile.TemporaryDirectory() as scratch:
        rows = [compare(situ, f, size, Path(scratch)) for f in folders for size in (0, 1)]
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print("geometric mean   ", *(f"{mean:22.2f}" for mean in means))


if __name__ == "__main__":
    if sys.argv[1] == "--onnx-runtime":
        time_onnx_runtime(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
