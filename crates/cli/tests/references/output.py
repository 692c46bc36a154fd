"""How the scripts that make the references write them down."""

import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from torch import Tensor

Json = dict[str, Any]


def floats(values: Tensor) -> Any:
    """Return nested lists of the shortest decimals that round-trip as f32."""
    if values.ndim == 0:
        return float(str(np.float32(values.item())))
    return [floats(row) for row in values]


def render(value: Any, indent: str = "") -> str:
    """Format JSON with each list of numbers on a single line."""
    inner = indent + "  "
    if isinstance(value, dict):
        rows = [f"{inner}{json.dumps(k)}: {render(v, inner)}" for k, v in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(v, (dict, list, str)) for v in value):
        rows = [inner + render(v, inner) for v in value]
        return "[\n" + ",\n".join(rows) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def write_json(path: Path, content: Json) -> None:
    path.write_text(render(content) + "\n", encoding="utf-8")


def versions(*packages: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in ("torch", *packages)}


def provenance(repo: str, library: str) -> Json:
    """Identify the weights and the libraries behind a reference."""
    with open(hf_hub_download(repo, "model.safetensors"), "rb") as weights:
        digest = hashlib.file_digest(weights, "sha256").hexdigest()
    return {"model": repo, "weights_sha256": digest, "versions": versions(library)}
