"""Write GGUF models of random weights and no tokenizer, for measuring. It needs no PyTorch.

python seeded_gguf.py small FOLDER    ARCHITECTURE-LAYERS.gguf for each, in Q4_0, at two depths
python seeded_gguf.py 1b OUT.gguf     Llama 3.2 1B's shape with SmolLM2's vocabulary size, in F16
"""

import sys
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from to_gguf import save

Format = gguf.GGMLQuantizationType
# Each step in depth is one round of the architecture's kinds of layer.
DEPTHS = {"llama": (1, 2), "smollm3": (4, 8), "qwen2": (1, 2), "qwen3": (1, 2), "gemma3": (6, 12)}


class Sizes(NamedTuple):
    layers: int
    width: int = 256
    inner: int = 512
    heads: int = 4
    kv_heads: int = 2
    vocabulary: int = 1000


def shapes(architecture: str, sizes: Sizes) -> dict[str, tuple[int, ...]]:
    width, inner, head = sizes.width, sizes.inner, sizes.width // sizes.heads
    rows = {"attn_q": width, "attn_k": sizes.kv_heads * head, "attn_v": sizes.kv_heads * head}
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm.weight": (width,),
        **{f"{name}.weight": (count, width) for name, count in rows.items()},
        "attn_output.weight": (width, width),
        "ffn_norm.weight": (width,),
        "ffn_gate.weight": (inner, width),
        "ffn_up.weight": (inner, width),
        "ffn_down.weight": (width, inner),
    }
    if architecture == "qwen2":
        layer |= {f"{name}.bias": (count,) for name, count in rows.items()}
    if architecture in ("qwen3", "gemma3"):
        layer |= {"attn_q_norm.weight": (head,), "attn_k_norm.weight": (head,)}
    if architecture == "gemma3":
        layer |= {"post_attention_norm.weight": (width,), "post_ffw_norm.weight": (width,)}
    return {
        "token_embd.weight": (sizes.vocabulary, width),
        "output_norm.weight": (width,),
        **{f"blk.{at}.{name}": size for at in range(sizes.layers) for name, size in layer.items()},
    }


def write(out: Path, architecture: str, sizes: Sizes, matrices: Format) -> None:
    writer = gguf.GGUFWriter(out, architecture)
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.inner)
    writer.add_block_count(sizes.layers)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(sizes.vocabulary)
    writer.add_tokenizer_model("none")
    if architecture == "gemma3":
        writer.add_sliding_window(16)
    random = np.random.default_rng(0)
    for name, shape in shapes(architecture, sizes).items():
        weight = random.standard_normal(shape, np.float32) * 0.02 + ("norm" in name)
        kind = matrices if len(shape) == 2 else Format.F32
        writer.add_tensor(name, gguf.quantize(weight, kind), raw_dtype=kind)
    save(writer)


def main(task: str, out: Path) -> None:
    if task == "1b":
        write(out, "llama", Sizes(16, 2048, 8192, 32, 8, 49152), Format.F16)
        return
    for architecture, depths in DEPTHS.items():
        for layers in depths:
            write(out / f"{architecture}-{layers}.gguf", architecture, Sizes(layers), Format.Q4_0)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
