"""Regenerate the tiny models, and what the reference libraries answer under each setting.

    pip install torch transformers sentence-transformers timm pillow
    USE_HUB_KERNELS=0 python settings.py

README.md describes the output.
"""

from __future__ import annotations

import json
import shutil
import string
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from generate import RESNET18
from huggingface_hub import hf_hub_download
from output import Json, floats, versions
from PIL import Image
from sentence_transformers import SentenceTransformer
from timm.data import create_transform, resolve_model_data_config
from tokenizers.pre_tokenizers import ByteLevel

HERE = Path(__file__).parent
TEXTS = ["The Café 猫狗 is [MASK] open", "a cat sat on the mat, and then a dog sat on the cat"]
PROMPT = "the cat"
TOKENIZER, SENTENCE = "tokenizer_config.json", "config_sentence_transformers.json"
TRANSFORMER, POOLING = "sentence_bert_config.json", "1_Pooling/config.json"
GENERATION, CONFIG = "generation_config.json", "config.json"
QUERY = {"prompts": {"query": "the dog: "}, "default_prompt_name": "query"}

# Each case sets some keys in some of a model's files.
EMBED: list[Json] = [
    {},
    {TOKENIZER: {"do_lower_case": False}},
    {TOKENIZER: {"strip_accents": False}},
    {TOKENIZER: {"tokenize_chinese_chars": False}},
    {TOKENIZER: {"model_max_length": 9}},
    {TOKENIZER: {"model_max_length": 9, "truncation_side": "left"}},
    {TOKENIZER: {"split_special_tokens": True}},
    {TOKENIZER: {"additional_special_tokens": ["at"]}},
    {TOKENIZER: {"do_lower_case": False}, TRANSFORMER: {"do_lower_case": True}},
    {POOLING: {"pooling_mode": "weightedmean"}},
    {POOLING: {"pooling_mode": ["lasttoken", "max"]}},
    {SENTENCE: QUERY},
    {SENTENCE: QUERY, POOLING: {"include_prompt": False}},
    {SENTENCE: {"truncate_dim": 3}},
    {SENTENCE: {"similarity_fn_name": "dot"}},
    {SENTENCE: {"similarity_fn_name": "euclidean"}},
    {SENTENCE: {"similarity_fn_name": "manhattan"}},
]
CLASSIFY: list[Json] = [
    {},
    {CONFIG: {"pretrained_cfg": {"crop_mode": "squash"}}},
    {CONFIG: {"pretrained_cfg": {"crop_mode": "border"}}},
    {CONFIG: {"model_args": {"global_pool": "avgmax", "drop_rate": 0.2}}},
    {CONFIG: {"model_args": {"act_layer": "gelu"}}},
]


def generate_cases(greedy: list[int]) -> list[Json]:
    """Return settings that each get in the way of the `greedy` tokens."""
    ends = {"eos_token_id": [0, greedy[3]]}
    settings: list[Json] = [
        {"repetition_penalty": 1.8},
        {"no_repeat_ngram_size": 2},
        {"bad_words_ids": [greedy[1:3]]},
        {"suppress_tokens": [greedy[2]]},
        {"begin_suppress_tokens": [greedy[0]]},
        ends,
        ends | {"min_new_tokens": 6},
        ends | {"min_length": 16},
        {"max_new_tokens": None, "max_length": 12},
    ]
    return [
        *({GENERATION: setting} for setting in settings),
        {TOKENIZER: {"add_prefix_space": True}},
        {CONFIG: {"num_attention_heads": 1}},
    ]


def write_tiny_models() -> None:
    torch.manual_seed(0)
    letters = [*string.ascii_lowercase, *"TCé猫狗,:[]"]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "dog", "at", *letters]
    words += [f"##{letter}" for letter in letters]
    sizes: Json = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 64, "initializer_range": 0.5}
    bert = hf.BertModel(hf.BertConfig(vocab_size=len(words), intermediate_size=8, **sizes))
    with tempfile.TemporaryDirectory() as plain:
        bert.save_pretrained(plain)
        hf.BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(plain)
        SentenceTransformer(plain).save(str(HERE / "tiny/bert"), create_model_card=False)

    symbols = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    config = hf.GPT2Config(vocab_size=len(symbols), bos_token_id=0, eos_token_id=0, **sizes)
    gpt2 = hf.GPT2LMHeadModel(config)
    gpt2.generation_config.max_new_tokens = 24
    gpt2.save_pretrained(HERE / "tiny/gpt2")
    vocabulary = {symbol: at for at, symbol in enumerate(symbols)}
    hf.GPT2Tokenizer(vocabulary, []).save_pretrained(HERE / "tiny/gpt2")
    for path in HERE.glob("tiny/*/tokenizer.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes())) + "\n")


def embed(folder: str) -> Json:
    model = SentenceTransformer(folder)
    embeddings = model.encode(TEXTS, convert_to_tensor=True)
    similarity = model.similarity(embeddings, embeddings)[1, 0]
    return {"embeddings": floats(embeddings), "similarity": floats(similarity)}


def generate(folder: str) -> Json:
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    prompt = hf.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    ids = model.generate(**prompt)[0, prompt["input_ids"].shape[1] :].tolist()
    ends = np.ravel(model.generation_config.eos_token_id)
    return {"ids": [token for token in ids if token not in ends]}


def classify(folder: str) -> Json:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    y, x, c = np.meshgrid(np.arange(150), np.arange(400), np.arange(3), indexing="ij")
    image = Image.fromarray((64 + (x // 25 * 37 + y // 25 * 59 + c * 83) % 128).astype(np.uint8))
    preprocess = create_transform(**resolve_model_data_config(model))
    best = model(preprocess(image).unsqueeze(0))[0].softmax(0).max(0)
    return {"id": int(best.indices), "probability": floats(best.values)}


def merged(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def answers(model: Path, cases: list[Json], run: Callable[[str], Json]) -> list[Json]:
    """Run a copy of `model` with each of `cases`, which must all change the answer."""
    results: list[Json] = []
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(model, folder, dirs_exist_ok=True)
            for file, keys in case.items():
                path = Path(folder, file)
                path.write_text(json.dumps(merged(json.loads(path.read_bytes()), keys)))
            answer = run(folder)
        if results and answer == results[0]["answer"]:
            raise ValueError(f"{case} changes nothing")
        results.append({"files": case, "answer": answer})
    return results


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    write_tiny_models()
    greedy = generate(str(HERE / "tiny/gpt2"))["ids"]
    with tempfile.TemporaryDirectory() as resnet:
        for file in (CONFIG, "model.safetensors"):
            shutil.copy(hf_hub_download(RESNET18, file), resnet)
        cases = {
            "embed": answers(HERE / "tiny/bert", EMBED, embed),
            "generate": answers(HERE / "tiny/gpt2", [{}, *generate_cases(greedy)], generate),
            "classify": answers(Path(resnet), CLASSIFY, classify),
        }
    libraries = versions("transformers", "sentence-transformers", "timm")
    inputs = {"versions": libraries, "texts": TEXTS, "prompt": PROMPT}
    lines = [f'"{key}": {json.dumps(value)}' for key, value in inputs.items()]
    for command, results in cases.items():
        lines.append(f'"{command}": [\n' + ",\n".join(map(json.dumps, results)) + "\n]")
    (HERE / "settings.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
