"""Regenerate Situ's model references with PyTorch (CPU, f32, eval mode).

    pip install torch transformers timm scikit-learn pillow
    python generate.py [--out DIR] [minilm] [pooling] [distilgpt2] [resnet18]

Needs Python 3.11 or later. Models are downloaded by name from huggingface.co.
README.md describes the output.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from output import Json, floats, provenance, write_json
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config
from torch import Tensor
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
RESNET18 = "timm/resnet18.a1_in1k"

LONG_TEXT = (
    "The ferry left the harbour an hour before dawn, carrying two lorries, a crate of "
    "seed potatoes, the week's post and a surveyor who had been sent to find out why "
    "the island's only road kept sliding towards the sea. She spent the crossing "
    "reading old reports, each of which blamed something different: the first accused "
    "the rain, the second the rabbits, and the third a contractor who had long since "
    "moved abroad. On landing she borrowed a bicycle, rode to the headland, and walked "
    "the cracked tarmac with a notebook, a spirit level and a ball of orange string. "
    "By noon she had found a blocked culvert, and by teatime a spring that appeared on "
    "none of her maps. The farmer who owned the field said that his grandmother had "
    "always watered her horses there, and that nobody from the mainland had ever "
    "thought to ask. Together they dug a trial pit, which filled to the brim in eleven "
    "minutes, and they agreed that the road had been built on something closer to "
    "porridge than to rock. That evening, in the back room of the shop, she drew up a "
    "plan for a gravel drain and a low retaining wall, priced it twice, and telephoned "
    "the council, who told her that there would be no money until April. So the "
    "islanders held a meeting, counted their shovels, and decided to start on Saturday "
    "without waiting for permission. The work took nineteen days, and the road has not "
    "moved since. Years afterwards the surveyor gave up engineering altogether, opened "
    "a bakery in Lisbon, and became famous for cardamom buns, saxophone recitals and a "
    "parrot that could recite the periodic table as far as zinc."
)
SENTENCES = (
    "Hello.",
    "A cat is asleep on the warm windowsill.",
    "The kitten dozes in a patch of sun by the window.",
    "Interest rates rose again in the third quarter.",
    "How do I move a tensor from the CPU to the GPU?",
    "Copying an array to another device leaves the original unchanged.",
    "Order #4721 shipped on 2024-03-09 and cost $1,299.50 (incl. VAT).",
    "  UPPER case,\ttabs,\nnewlines   and antidisestablishmentarianism aren't rare!  ",
    "Über die Brücke fährt jeden Morgen eine grüne Straßenbahn nach Köln.",
    "We finally shipped it 🎉🚀 and everyone went out for pizza 🍕",
    "Although the forecast had promised a dry weekend, the river rose so quickly on "
    "Saturday night that the campers had to carry their tents up the hill in the dark, "
    "and they ate breakfast in a barn, watched by three unimpressed goats.",
    LONG_TEXT,
)

PROMPTS = (
    "The history of the bicycle begins in",
    "NASA's newest telescope will",
    "In 1987, a small café in Montréal began selling maps.\n\nIts owner, who didn't "
    "like to travel, told the newspaper that",
)
NEW_TOKENS = 32
MIN_MARGIN = 0.01

PHOTO = "china.jpg"


@torch.no_grad()
def embed(repo: str, texts: Sequence[str]) -> Json:
    """Embed texts in one padded batch: encode, mean-pool, then L2-normalise."""
    config = Path(hf_hub_download(repo, "sentence_bert_config.json"))
    max_length = json.loads(config.read_text(encoding="utf-8"))["max_seq_length"]
    tokenizer = AutoTokenizer.from_pretrained(repo)
    model = AutoModel.from_pretrained(repo, dtype=torch.float32).eval()

    batch = tokenizer(
        list(texts),
        padding=True,
        truncation=True,
        max_length=max_length,
        return_tensors="pt",
    )
    mask = batch["attention_mask"].bool()
    hidden = model(**batch).last_hidden_state
    pooled = (hidden * mask.unsqueeze(-1)).sum(dim=1) / mask.sum(dim=1, keepdim=True)
    return {
        "max_length": max_length,
        "texts": list(texts),
        "untruncated_lengths": [len(tokenizer(text)["input_ids"]) for text in texts],
        "token_ids": [ids[m].tolist() for ids, m in zip(batch["input_ids"], mask, strict=True)],
        "embeddings": floats(F.normalize(pooled, dim=1)),
    }


@torch.no_grad()
def continue_greedily(repo: str, prompts: Sequence[str]) -> list[Json]:
    """Decode each prompt by argmax, recomputing the whole sequence at every step."""
    tokenizer = AutoTokenizer.from_pretrained(repo)
    model = AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32).eval()

    cases = []
    for prompt in prompts:
        prompt_ids: list[int] = tokenizer(prompt)["input_ids"]
        new_ids: list[int] = []
        steps = []
        for _ in range(NEW_TOKENS):
            ids = torch.tensor([prompt_ids + new_ids])
            logits = model(ids, use_cache=False, logits_to_keep=1).logits[0, -1]
            steps.append(logits.topk(20))
            new_ids.append(int(logits.argmax()))
        top_logits = torch.stack([step.values for step in steps])
        margin = (top_logits[:, 0] - top_logits[:, 1]).min()
        if margin <= MIN_MARGIN:
            raise ValueError(f"near tie (margin {margin:.4f}) after {prompt!r}")
        cases.append(
            {
                "prompt": prompt,
                "prompt_ids": prompt_ids,
                "top20_ids": steps[0].indices.tolist(),
                "top20_logits": floats(top_logits[0]),
                "greedy_ids": new_ids,
                "greedy_logits": floats(top_logits[:, 0]),
                "greedy_text": tokenizer.decode(new_ids, clean_up_tokenization_spaces=False),
                "min_margin": floats(margin),
            }
        )
    return cases


def formula_image() -> Tensor:
    """Return a [1, 3, 224, 224] input whose every value is exact in f32."""
    c, y, x = torch.meshgrid(torch.arange(3), torch.arange(224), torch.arange(224), indexing="ij")
    return (((83 * c + 7 * y + 13 * x + x * y) % 256 - 128) / 64).unsqueeze(0)


def top5(logits: Tensor) -> Json:
    names = ImageNetInfo()
    values, indices = logits.topk(5)
    return {
        "ids": indices.tolist(),
        "labels": [names.index_to_description(i) for i in indices.tolist()],
        "logits": floats(values),
        "probabilities": floats(logits.softmax(dim=0)[indices]),
    }


def write_minilm(out: Path) -> None:
    reference = embed(MINILM, SENTENCES)
    if max(reference["untruncated_lengths"]) <= reference["max_length"]:
        raise ValueError("one text must exceed the length limit")
    write_json(out / "minilm.json", provenance(MINILM, "transformers") | reference)


@torch.no_grad()
def write_pooling(out: Path) -> None:
    """Pool MiniLM's first features in other ways, one unpadded text at a time, not normalised."""
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    model = AutoModel.from_pretrained(MINILM, dtype=torch.float32).eval()
    texts, max_length = list(SENTENCES[:3]), 13
    inputs = [
        tokenizer(t, truncation=True, max_length=max_length, return_tensors="pt") for t in texts
    ]
    states = [model(**batch).last_hidden_state[0, :, :8] for batch in inputs]
    reference = {
        "max_length": max_length,
        "texts": texts,
        "cls": [floats(hidden[0]) for hidden in states],
        "max": [floats(hidden.amax(0)) for hidden in states],
        "mean": [floats(hidden.mean(0)) for hidden in states],
        "mean_sqrt_len_tokens": [floats(hidden.sum(0) / len(hidden) ** 0.5) for hidden in states],
    }
    write_json(out / "pooling.json", provenance(MINILM, "transformers") | reference)


def write_distilgpt2(out: Path) -> None:
    reference = {"cases": continue_greedily(DISTILGPT2, PROMPTS)}
    write_json(out / "distilgpt2.json", provenance(DISTILGPT2, "transformers") | reference)


@torch.no_grad()
def write_resnet18(out: Path) -> None:
    model = timm.create_model(f"hf-hub:{RESNET18}", pretrained=True).eval()
    preprocess = create_transform(**resolve_model_data_config(model))
    jpeg = (resources.files("sklearn.datasets.images") / PHOTO).read_bytes()
    photo = preprocess(Image.open(io.BytesIO(jpeg)).convert("RGB")).unsqueeze(0)
    image = formula_image()
    logits = model(image)[0]
    reference = {
        "formula": {
            "input": "((83*c + 7*y + 13*x + x*y) % 256 - 128) / 64.0",
            "input_shape": list(image.shape),
            "input_sum": image.double().sum().item(),
            "logits": floats(logits),
            "top5": top5(logits),
        },
        "photo": {
            "file": f"sklearn/datasets/images/{PHOTO}",
            "sha256": hashlib.sha256(jpeg).hexdigest(),
            "credit": "danielbuechele on Flickr, CC BY 2.0",
            "top5": top5(model(photo)[0]),
        },
    }
    write_json(out / "resnet18.json", provenance(RESNET18, "timm") | reference)


WRITERS: dict[str, Callable[[Path], None]] = {
    "minilm": write_minilm,
    "pooling": write_pooling,
    "distilgpt2": write_distilgpt2,
    "resnet18": write_resnet18,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerate the model references.")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(WRITERS)}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in WRITERS]:
        parser.error(f"unknown reference: {', '.join(unknown)}")

    torch.set_num_threads(1)  # Keeps summation order independent of the core count.
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names or WRITERS:
        WRITERS[name](args.out)
        print(f"wrote {name}")


if __name__ == "__main__":
    main()
