"""Rebuilds controls.json with PyTorch, transformers and PEFT. README.md describes it."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import torch.nn.functional as F
import transformers as hf
from torch import Tensor, optim
from torch.autograd import functional

HERE = Path(__file__).parent
TINY = HERE.parent.parent / "crates/cli/tests/references/tiny"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# The factor of each step's loss. With the scale of the moment, the large ones overflow f16.
SPIKES = [1, 1, 1, 1000, 1, 1000, 1000, 1, 1, 1, 1, 1]
Json = dict[str, Any]


def wave(shape: list[int], phase: float) -> Tensor:
    """Values that the tests make in the same way."""
    return (torch.arange(math.prod(shape)).double() * 1.7 + phase).sin().float().reshape(shape)


def flat(*tensors: Tensor) -> list[float]:
    real = [torch.view_as_real(x) if x.is_complex() else x for x in tensors]
    return [float(f"{value:.8g}") for x in real for value in x.flatten().tolist()]


def derivatives() -> Json:
    weight, x = wave([3, 3], 0), wave([2, 3], 1)

    def layer(x: Tensor) -> Tensor:
        return (x @ weight).tanh().softmax(-1) * x

    def energy(x: Tensor) -> Tensor:
        return layer(x).pow(2).sum()

    def tall(x: Tensor) -> Tensor:
        return (wave([7, 2], 3) @ x).sin()

    v = wave([2, 3], 2)
    return {
        "grad": flat(functional.jacobian(energy, x)),
        "vjp": flat(functional.vjp(layer, x, v)[1]),
        "jvp": flat(functional.jvp(layer, x, v)[1]),
        "hvp": flat(functional.hvp(energy, x, v)[1]),
        "jacobian": flat(functional.jacobian(layer, x)),
        "tall": flat(functional.jacobian(tall, wave([2], 4))),
        "hessian": flat(functional.hessian(energy, x)),
    }


def descend(
    weights: list[Tensor], optimizer: optim.Optimizer, after: Callable[[], None] = lambda: None
) -> list[float]:
    """The weights after six steps."""
    for step in range(6):
        optimizer.zero_grad()
        torch.stack([(w * w + step).abs().sin().sum() for w in weights]).sum().backward()
        optimizer.step()
        after()
    return flat(*weights)


def optimizers() -> Json:
    def weights() -> list[Tensor]:
        return [wave([3], phase).requires_grad_() for phase in range(4)]

    def grouped(make: Callable[..., optim.Optimizer]) -> list[float]:
        w = weights()
        groups = [
            {"params": [w[0]]},
            {"params": [w[1]], "weight_decay": 0.0},
            {"params": [w[2]], "lr": 0.01, "weight_decay": 0.0},
            {"params": [w[3]], "lr": 0.03},
        ]
        optimizer = make(groups, lr=0.1, weight_decay=0.2)
        rates = [lambda step: 1 / (1 + step)] * 3 + [lambda _: 1.0]
        return descend(w, optimizer, optim.lr_scheduler.LambdaLR(optimizer, rates).step)

    def of_complex(make: Callable[..., optim.Optimizer]) -> list[float]:
        w = [torch.view_as_complex(wave([3, 2], 0)).requires_grad_()]
        return descend(w, make(w, lr=0.1, weight_decay=0.2))

    makers: dict[str, Callable[..., optim.Optimizer]] = {
        "sgd": lambda params, **settings: optim.SGD(params, momentum=0.9, **settings),
        "adamw": optim.AdamW,
        "adamax": optim.Adamax,
    }
    return {name: {"groups": grouped(x), "complex": of_complex(x)} for name, x in makers.items()}


def scaler() -> Json:
    weight, x = wave([2, 4], 0).requires_grad_(), wave([3, 4], 1)
    optimizer = optim.Adam([weight], lr=0.1)
    scaler, scales = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=2), []
    for spike in SPIKES:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = F.linear(x, weight).float().sum() * spike
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_value_([weight], 0.5)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    steps = int(optimizer.state[weight]["step"])
    return {"spikes": SPIKES, "scales": scales, "steps": steps, "weight": flat(weight)}


def lora(source: Path | str, targets: list[str], tokens: Tensor, rate: float) -> Json:
    """The losses of 20 steps. Step `s` learns from row `s` of `tokens` and the next, in a cycle."""
    base = hf.AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager"
    )
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=8, target_modules=targets))
    trained = {name: w for name, w in model.named_parameters() if w.requires_grad}
    for phase, name in enumerate(sorted(name for name in trained if "lora_A" in name)):
        trained[name].data = wave(list(trained[name].shape), phase) / 16
    optimizer, losses = optim.AdamW(trained.values(), lr=rate), []
    for step in range(20):
        batch = tokens[[step % len(tokens), (step + 1) % len(tokens)]]
        loss = F.cross_entropy(model(batch[:, :-1]).logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses += flat(loss)
    return {"targets": targets, "tokens": tokens.tolist(), "rate": rate, "losses": losses}


def adapters() -> Json:
    tokens = torch.randint(48, [4, 9], generator=torch.Generator().manual_seed(0))
    text = (
        "A tensor is a grid of numbers that knows where it lives. An op adds to a graph, and "
        "nothing runs until a result is read. Then the graph is cut into kernels, which the "
        "device takes in order. A gradient says how the loss would change with each weight, and "
        "an optimizer takes one small step against it, again and again, until the loss is low."
    )
    words = torch.tensor(hf.AutoTokenizer.from_pretrained(SMOLLM2)(text).input_ids[:68])
    return {
        "llama3": lora(TINY / "llama3", PROJECTIONS, tokens, 3e-3),
        "gemma3": lora(TINY / "gemma3", ["k_proj", "o_proj", "up_proj"], tokens, 3e-3),
        "smollm2": lora(SMOLLM2, PROJECTIONS, words.reshape(4, 17), 3e-4),
    }


if __name__ == "__main__":
    parts = {part.__name__: part() for part in (derivatives, optimizers, scaler, adapters)}
    lines = [f"{json.dumps(name)}: {json.dumps(part)}" for name, part in parts.items()]
    (HERE / "controls.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
