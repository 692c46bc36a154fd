"""Rebuilds the training references with PyTorch (CPU, f32). README.md describes them."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn, optim

HERE = Path(__file__).parent
Tensors = dict[str, Tensor]
MakeOptimizer = Callable[..., optim.Optimizer]

# With this seed no ReLU input comes within 4e-5 of zero in either run, so rounding differences
# between devices cannot flip a gradient on or off.
INIT_SEED = 3171
TRAIN_ROWS, BATCH_SIZE = 1500, 50
CURVES: dict[str, tuple[MakeOptimizer, dict[str, Any]]] = {
    "sgd_momentum": (optim.SGD, {"lr": 0.1, "momentum": 0.9}),
    "adamw": (optim.AdamW, {"lr": 0.01, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.1}),
}


def initial_weights() -> Tensors:
    generator = torch.Generator().manual_seed(INIT_SEED)
    weights = {}
    for layer, fan_in, fan_out in (("fc1", 64, 32), ("fc2", 32, 10)):
        for name, shape in (("weight", (fan_out, fan_in)), ("bias", (fan_out,))):
            uniform = torch.rand(shape, generator=generator)
            weights[f"{layer}.{name}"] = (2 * uniform - 1) / fan_in**0.5
    return weights


def curve(make_optimizer: MakeOptimizer) -> dict[str, Any]:
    digits = load_file(HERE / "digits.safetensors")
    inputs, labels = digits["pixels"] / 16, digits["labels"].long()
    weights = {name: w.requires_grad_() for name, w in initial_weights().items()}

    def logits(rows: slice) -> Tensor:
        hidden = F.relu(F.linear(inputs[rows], weights["fc1.weight"], weights["fc1.bias"]))
        return F.linear(hidden, weights["fc2.weight"], weights["fc2.bias"])

    optimizer, losses = make_optimizer(weights.values()), []
    for step in range(100):
        start = step * BATCH_SIZE % TRAIN_ROWS
        rows = slice(start, start + BATCH_SIZE)
        loss = F.cross_entropy(logits(rows), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 7))
    rows = slice(TRAIN_ROWS, None)
    return {"losses": losses, "test_correct": int((logits(rows).argmax(1) == labels[rows]).sum())}


class Attention(nn.MultiheadAttention):
    """Attends from a sequence to itself, or to its first three positions."""

    def __init__(self, cross: bool) -> None:
        super().__init__(8, 2, batch_first=True)
        self.cross = cross

    def forward(self, x: Tensor) -> Tensor:
        keys, values = (x[:, :3], x[:, :3] * 2) if self.cross else (x, x)
        return super().forward(x, keys, values)[0]


def layer_cases() -> Tensors:
    """Each layer's state, an input, its output in training and after it, and its gradients."""
    layers: dict[str, tuple[nn.Module, tuple[int, ...]]] = {
        "linear": (nn.Linear(4, 3), (2, 5, 4)),
        "embedding": (nn.Embedding(4, 3), (2, 5)),
        "conv1d": (nn.Conv1d(2, 3, 3, stride=2, bias=False), (2, 2, 8)),
        "conv2d": (nn.Conv2d(4, 6, (2, 3), padding=1, groups=2), (2, 4, 3, 4)),
        "conv_transpose2d": (nn.ConvTranspose2d(4, 2, 3, stride=2, groups=2), (2, 4, 2, 3)),
        "layer_norm": (nn.LayerNorm((3, 4)), (2, 3, 4)),
        "rms_norm": (nn.RMSNorm(4, eps=0.01), (2, 3, 4)),
        "group_norm": (nn.GroupNorm(2, 4), (2, 4, 3)),
        "batch_norm": (nn.BatchNorm2d(3, momentum=0.3), (2, 3, 2, 2)),
        "self_attention": (Attention(cross=False), (2, 5, 8)),
        "cross_attention": (Attention(cross=True), (2, 5, 8)),
        "sequential": (nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.BatchNorm1d(3)), (5, 4)),
    }
    cases: Tensors = {}
    for name, (layer, shape) in layers.items():
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -1, 1)
        case = {f"before/{key}": value.clone() for key, value in layer.state_dict().items()}
        x = torch.randint(4, shape) if name == "embedding" else torch.randn(shape)
        y = layer(x)
        y.sin().sum().backward()
        case |= {f"grad/{key}": value.grad for key, value in layer.named_parameters()}
        case |= {f"after/{key}": value for key, value in layer.named_buffers()}
        case |= {"x": x, "train": y, "eval": layer.eval()(x)}
        cases |= {f"{name}/{key}": value.detach().contiguous() for key, value in case.items()}
    return cases


def optimizer_cases() -> Tensors:
    """Two parameters after six steps down sum(a^4) + sum(sin(3b))."""
    sgd = partial(optim.SGD, lr=0.05)
    optimizers: dict[str, MakeOptimizer] = {
        "sgd": sgd,
        "nesterov": partial(sgd, momentum=0.8, nesterov=True, weight_decay=0.1),
        "adam": partial(optim.Adam, lr=0.05, betas=(0.8, 0.9), eps=0.01, weight_decay=0.5),
        "adamw": partial(optim.AdamW, lr=0.05),
        "clip_norm": sgd,
        "clip_value": sgd,
        "cosine": sgd,
    }
    cases = {}
    for name, make in optimizers.items():
        a, b = (torch.tensor(x, requires_grad=True) for x in ([1.0, -0.5, 0.25], [0.1, -2.0]))
        optimizer = make([a, b])
        cosine = optim.lr_scheduler.CosineAnnealingLR(optimizer, 6, eta_min=0.01)
        for _ in range(6):
            optimizer.zero_grad()
            ((a**4).sum() + (3 * b).sin().sum()).backward()
            if name == "clip_norm":
                nn.utils.clip_grad_norm_([a, b], 3.0)
            if name == "clip_value":
                nn.utils.clip_grad_value_([a, b], 1.0)
            optimizer.step()
            if name == "cosine":
                cosine.step()
        cases[f"optim/{name}"] = torch.cat([a, b]).detach()
    return cases


def main() -> None:
    # One thread keeps the order of sums the same on every machine.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    save_file(initial_weights(), HERE / "mlp_init.safetensors")
    curves = {
        name: {"settings": s} | curve(partial(make, **s)) for name, (make, s) in CURVES.items()
    }
    entries = ({"torch": torch.__version__} | curves).items()
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries)
    (HERE / "mlp_training.json").write_text("{\n" + lines + "\n}\n", encoding="utf-8")
    save_file(layer_cases() | optimizer_cases(), HERE / "layers.safetensors")


if __name__ == "__main__":
    main()
