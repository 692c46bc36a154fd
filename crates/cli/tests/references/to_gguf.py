"""Write a Llama with a byte-level tokenizer, such as SmolLM2, as GGUF. It needs no PyTorch.

    python to_gguf.py FOLDER OUT.gguf FORMAT

FOLDER has bf16 weights. FORMAT is one that the gguf package can make, such as F16 or Q8_0.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from safetensors import deserialize


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    controls = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if x in controls else kinds.NORMAL for x in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def convert(folder: Path, out: Path, format_name: str) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    width, heads = config["hidden_size"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    kinds = gguf.GGMLQuantizationType
    for name, stored in sorted(deserialize((folder / "model.safetensors").read_bytes())):
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16
        weight = bits.view(np.float32).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF's Llama turns neighbours together, and not the two halves of a head.
            halves = weight.reshape(-1, 2, width // heads // 2, width)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        kind = kinds[format_name] if weight.ndim == 2 else kinds.F32
        renamed = str(names.get_name(name, try_suffixes=(".weight",)))
        writer.add_tensor(renamed, gguf.quantize(weight, kind), raw_dtype=kind)
    save(writer)


def save(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
