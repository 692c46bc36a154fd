"""Regenerate the language models' references, with transformers and llama.cpp.

    pip install torch transformers gguf sentencepiece protobuf
    python language.py LLAMA_CPP [decoders] [talker] [tokens] [smollm2]

LLAMA_CPP is its source, with llama-tokenize and llama-perplexity in build/bin.
README.md describes the output.
"""

import json
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import to_gguf
import torch
import transformers as hf
import vocabularies
from huggingface_hub import snapshot_download
from output import Json, floats, provenance, versions, write_json
from safetensors.torch import save_file

HERE = Path(__file__).parent
LLAMA_CPP = Path(sys.argv[1])
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

SIZES: Json = {
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "vocab_size": 48,
    "rms_norm_eps": 1e-2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
# In the form of the published files, which transformers 4 wrote.
DECODERS: dict[str, Json] = {
    "llama2": {"model_type": "llama", "num_key_value_heads": 4, "tie_word_embeddings": False},
    "llama3": {
        "model_type": "llama",
        "rope_theta": 500.0,
        "rope_scaling": LLAMA3_SCALING,
        "tie_word_embeddings": True,
    },
    "mistral": {"model_type": "mistral", "sliding_window": 5, "rope_theta": 1000.0},
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4, "rope_theta": 300.0},
    "qwen2": {"model_type": "qwen2", "rope_theta": 200.0, "sliding_window": 4},
    "qwen3": {"model_type": "qwen3", "head_dim": 16, "rope_theta": 2000.0},
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 12,
        "query_pre_attn_scalar": 12,
        "sliding_window": 5,
        "sliding_window_pattern": 6,
        "rope_theta": 700.0,
        "rope_local_base_freq": 50.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}
# Each is set in one model's config.json, and must change its answer.
SETTINGS: list[tuple[str, Json]] = [
    ("llama2", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    ("llama2", {"hidden_act": "gelu_pytorch_tanh"}),
    ("mistral", {"sliding_window": None}),
    ("smollm3", {"no_rope_layers": [0, 1, 0, 1]}),
    ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}),
    ("gemma3", {"query_pre_attn_scalar": 20, "final_logit_softcapping": 3.0}),
    ("gemma3", {"sliding_window_pattern": 2}),
]
TEMPLATE = """{{ bos_token }}
{%- for message in messages %}
    {% if message.role not in ['system', 'user', 'assistant'] %}
        {{ raise_exception('Nobody is called ' ~ message.role) }}
    {% endif %}
    {{- '<|im_start|>' + message['role'] + '\\n' + message.content.strip() + '<|im_end|>' }}
{% endfor %}
{% if tools is not none %}Use the tools.{% endif %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}
"""
SPLITTERS = ["gpt-2", "default", "smollm", "llama-bpe", "smaug-bpe", "qwen2", "tekken"]


def run(*command: object, text: str = "") -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=text.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return (done.stdout + done.stderr).decode(errors="replace")


def configured(settings: Json) -> Any:
    return hf.AutoConfig.for_model(**json.loads(json.dumps(settings)))


def seeded(settings: Json) -> Any:
    """Its weights are exact in f16 and in bf16, and no norm or bias is left neutral."""
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(configured(settings))
    for name, weight in model.named_parameters():
        is_scale = "norm" in name and not settings["model_type"].startswith("gemma")
        weight.copy_((torch.randn_like(weight) * 16).round() / 64 + is_scale)
    return model


def publish(model: Any, settings: Json, folder: Path, vocabulary: bytes) -> None:
    """Save it for transformers, and have llama.cpp's converter make model.gguf of that."""
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    write_json(folder / "config.json", {"architectures": [type(model).__name__], **settings})
    (folder / "tokenizer.model").write_bytes(vocabulary)
    options = ("--outtype", "f16", "--outfile", folder / "model.gguf")
    run(sys.executable, LLAMA_CPP / "convert_hf_to_gguf.py", folder, *options)
    (folder / "tokenizer.model").unlink()


def load(folder: Path, **options: Any) -> Any:
    return hf.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", **options
    )


def decoders() -> None:
    vocabulary = vocabularies.sentence_piece(vocabularies.TEXTS[2:3], SIZES["vocab_size"])
    torch.manual_seed(0)
    tokens = torch.randint(3, SIZES["vocab_size"], (4, 14))
    logits, cases = {}, []
    for name, own in DECODERS.items():
        folder = HERE / "tiny" / name
        shutil.rmtree(folder, ignore_errors=True)
        publish(seeded(SIZES | own), SIZES | own, folder, vocabulary)
        logits[name] = load(folder)(tokens).logits
        resaved = json.loads(configured(SIZES | own).to_json_string())
        cases.append({"model": name, "config": resaved, "logits": name})
    for name, keys in SETTINGS:
        settings, label = SIZES | DECODERS[name] | keys, f"{name} {next(iter(keys))}"
        logits[label] = load(HERE / "tiny" / name, config=configured(settings))(tokens[:1]).logits
        if torch.allclose(logits[label], logits[name][:1], atol=1e-2):
            raise ValueError(f"{label} changes nothing")
        cases.append({"model": name, "config": settings, "logits": label})
    save_file(logits, HERE / "decoders.safetensors")
    inputs = {"versions": versions("transformers"), "tokens": tokens.tolist()}
    lines = [f'"{key}": {json.dumps(value)}' for key, value in inputs.items()]
    lines.append('"cases": [\n' + ",\n".join(map(json.dumps, cases)) + "\n]")
    (HERE / "decoders.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def greedy(model: Any, ids: list[int], count: int) -> list[int]:
    tokens = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=count)
    return tokens[0, len(ids) :].tolist()


def talk(model: Any, tokenizer: Any, questions: list[str], count: int) -> list[Json]:
    messages: list[Json] = []
    turns = []
    for question in questions:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        ids = tokenizer.encode(prompt, add_special_tokens=False)
        new = greedy(model, ids, count)
        reply = tokenizer.decode(new, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply})
        said = {"question": question, "prompt": prompt, "reply": reply}
        turns.append(said | {"prompt_ids": ids, "reply_ids": new})
    return turns


def talker() -> None:
    """A tiny Llama with a tokenizer and a template. Taken greedily, it never ends its reply."""
    folder, size = HERE / "tiny/talker", 640
    shutil.rmtree(folder, ignore_errors=True)
    vocabulary = vocabularies.sentence_piece(
        [text for text in vocabularies.CORPUS if "🙂" not in text],
        size,
        byte_fallback=True,
        control_symbols=vocabularies.CONTROLS,
        user_defined_symbols=vocabularies.WHOLE_WORDS,
    )
    with tempfile.TemporaryDirectory() as plain:
        Path(plain, "tokenizer.model").write_bytes(vocabulary)
        tokenizer = hf.LlamaTokenizer.from_pretrained(plain, add_bos_token=True, legacy=True)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    # `legacy` puts a space after each control token, as llama.cpp does. Saving leaves it out.
    kept = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    write_json(folder / "tokenizer_config.json", kept | {"legacy": True, "add_bos_token": True})
    compact = json.loads((folder / "tokenizer.json").read_bytes())
    (folder / "tokenizer.json").write_text(json.dumps(compact) + "\n")

    settings = SIZES | DECODERS["llama2"] | {"vocab_size": size, "max_position_embeddings": 1 << 17}
    model = seeded(settings)
    for token, at in tokenizer.get_vocab().items():
        if not re.fullmatch("▁?[a-z]+", token):
            model.lm_head.weight[at] = 0
    publish(model, settings, folder, vocabulary)
    model, tokenizer = load(folder), hf.AutoTokenizer.from_pretrained(folder)
    prompt = "The ferry left"
    new = greedy(model, tokenizer.encode(prompt), 12)
    text = tokenizer.decode(tokenizer.encode(prompt) + new, skip_special_tokens=True)
    turns = talk(model, tokenizer, ["one two three", "Café 猫"], 8)
    continued = {"prompt": prompt, "ids": new, "text": text}
    write_json(HERE / "talker.json", {"continued": continued, "turns": turns})


def tokenized(model: Path) -> Json:
    def ids(text: str, *options: str) -> list[int]:
        command = (LLAMA_CPP / "build/bin/llama-tokenize", "--model", model, "--stdin", "--ids")
        printed = run(*command, "--no-escape", *options, text=text)
        return json.loads(printed.splitlines()[0])

    return {
        "plain": [ids(text, "--no-parse-special") for text in vocabularies.TEXTS],
        "with_controls": ids(next(x for x in vocabularies.TEXTS if x not in vocabularies.CORPUS)),
    }


def tokens() -> None:
    def spelled(text: str) -> bytes:
        return struct.pack("<Q", len(text)) + text.encode()

    byte_level = HERE / "tiny/byte_level.gguf"
    vocabularies.write_byte_level(byte_level)
    answers = {"sentence_piece": tokenized(HERE / "tiny/talker/model.gguf")}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.gguf")
        for name in SPLITTERS:
            content = byte_level.read_bytes().replace(spelled("gpt-2"), spelled(name))
            file.write_bytes(content + bytes(32))
            answers[name] = tokenized(file)
        to_gguf.convert(Path(snapshot_download(SMOLLM2)), file, "F16")
        answers["smollm2"] = tokenized(file)
    lines = [f'"texts": {json.dumps(vocabularies.TEXTS)}']
    lines += [
        f'"{name}": {json.dumps(ids, separators=(",", ":"))}' for name, ids in answers.items()
    ]
    (HERE / "tokens.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def perplexity(folder: Path, format_name: str, text: str, context: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        model, file = Path(scratch, "model.gguf"), Path(scratch, "text.txt")
        to_gguf.convert(folder, model, format_name)
        file.write_text(text, encoding="utf-8")
        program = LLAMA_CPP / "build/bin/llama-perplexity"
        printed = run(program, "--model", model, "--file", file, "--ctx-size", context)
    return float(re.findall(r"PPL = ([\d.]+)", printed)[0])


def smollm2() -> None:
    folder = Path(snapshot_download(SMOLLM2))
    model, tokenizer = load(folder), hf.AutoTokenizer.from_pretrained(folder)
    prompt = "The three largest cities of Japan are"
    ids = tokenizer.encode(prompt)
    new = greedy(model, ids, 6)
    best = model(torch.tensor([ids + new[:-1]])).logits[0, len(ids) - 1 :].topk(20)
    questions = ["What is the capital of France?", "Translate cat into Japanese."]
    turns = talk(model, tokenizer, questions, 40)
    if not any("\ufffd" in tokenizer.decode(token) for token in turns[-1]["reply_ids"]):
        raise ValueError("no character of the reply spans tokens")
    text = max(json.loads((HERE / "minilm.json").read_bytes())["texts"], key=len) + "\n"
    # Rounding the activations moves either engine by half a percent on a few hundred tokens. So
    # the text is repeated, and the chunks cut each repeat in other places.
    repeats, context = 6, 128
    content = {
        "prompt": prompt,
        "prompt_ids": ids,
        "greedy_ids": new,
        "top20_ids": best.indices.tolist(),
        "top20_logits": floats(best.values),
        "turns": turns,
        "text": text,
        "repeats": repeats,
        "context": context,
        "perplexity": {x: perplexity(folder, x, text * repeats, context) for x in ("Q8_0", "Q4_0")},
    }
    write_json(HERE / "smollm2.json", provenance(SMOLLM2, "transformers") | content)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for task in (decoders, talker, tokens, smollm2):
        if task.__name__ in sys.argv[2:] or not sys.argv[2:]:
            task()
