"""Print Situ's and llama.cpp's tokens a second on the CPU. `llama-cpp`, beside it, runs this.

python llama_cpp.py SITU LLAMA_BENCH MODEL.gguf...
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

PROMPT_TOKENS, NEW_TOKENS = 128, 32
# The engines take turns, so that a busy spell on the machine slows both.
TURNS = 3
THREADS = os.environ.get("SITU_CPU_THREADS") or str(len(os.sched_getaffinity(0)))


def answer(program: list[str], model: str, options: str) -> Any:
    command = [*program, "--model", model, "--repetitions", "2", *options.split()]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"SITU_CPU_THREADS": THREADS}
    )
    if done.returncode:
        sys.exit(f"{program[0]} failed on {model}:\n{done.stderr}")
    return json.loads(done.stdout)


def situ(program: str, model: str) -> list[float]:
    counts = f"--prompt-tokens {PROMPT_TOKENS} --new-tokens {NEW_TOKENS}"
    speeds = answer([program, "bench"], model, f"{counts} --device cpu --json")
    return [speeds["prompt_tokens_per_second"], speeds["new_tokens_per_second"]]


def llama_cpp(program: str, model: str) -> list[float]:
    counts = f"--n-prompt {PROMPT_TOKENS} --n-gen {NEW_TOKENS}"
    rows = answer([program], model, f"{counts} --threads {THREADS} --n-gpu-layers 0 --output json")
    return [row["avg_ts"] for row in rows]


def main(our_program: str, their_program: str, *models: str) -> None:
    print(f"Tokens a second on {THREADS} threads:\n")
    print("| Model | Tokens | Situ | llama.cpp | Ratio |\n|---|---|--:|--:|--:|")
    for model in models:
        turns = [(situ(our_program, model), llama_cpp(their_program, model)) for _ in range(TURNS)]
        for at, tokens in enumerate([f"{PROMPT_TOKENS} of a prompt", f"{NEW_TOKENS} new"]):
            ours, theirs = (statistics.median(turn[side][at] for turn in turns) for side in (0, 1))
            figures = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}"
            print(f"| {Path(model).stem} | {tokens} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
