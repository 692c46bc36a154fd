"""PyTorch's side of the benchmark, on the CPU: a twin of each workload in ../src.

`python pytorch.py NAME` does one workload, and prints the elements that Situ checks.

With no argument it serves the runner. It prints its version and then answers each line:
a workload's name prepares it and gets those elements; a number N gets the seconds of N runs.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Job = Callable[[], Any]

PERIOD = 1_000_003
MI = 1 << 20


@cache
def table() -> Tensor:
    x = torch.arange(PERIOD)
    for _ in range(3):
        x = (x ^ (x >> 16)) * 0x045D9F3B & 0xFFFFFFFF
    return (x >> 8).float() / (1 << 23) - 1


def seeded(name: str, *shape: int) -> Tensor:
    """The values of `situ_models::seeded_values`."""
    start = 0
    for byte in name.encode():
        start = (start * 131 + byte) % PERIOD
    end = start + math.prod(shape)
    return table().repeat(end // PERIOD + 1)[start:end].reshape(shape).clone()


@cache
def weight(name: str, *shape: int) -> Tensor:
    """The values of `situ_models::Weights::seeded`."""
    if len(shape) > 1:
        return seeded(name, *shape) * math.sqrt(3 / math.prod(shape[1:]))
    return seeded(name, *shape) * 0.1 + float(name.endswith(("weight", "running_var")))


def linear(x: Tensor, name: str, outputs: int) -> Tensor:
    matrix = weight(f"{name}.weight", outputs, x.shape[-1])
    return F.linear(x, matrix, weight(f"{name}.bias", outputs))


def layer_norm(x: Tensor, name: str, eps: float) -> Tensor:
    size = x.shape[-1]
    return F.layer_norm(
        x, [size], weight(f"{name}.weight", size), weight(f"{name}.bias", size), eps
    )


def token_ids(count: int) -> Tensor:
    return (1000 + torch.arange(count) * 7919) % 30000


def minilm() -> Tensor:
    ids = token_ids(8 * 128).view(8, 128)
    mask = torch.ones(8, 128, dtype=torch.bool)
    x = F.embedding(ids, weight("embeddings.word_embeddings.weight", 30522, 384))
    x = x + weight("embeddings.token_type_embeddings.weight", 2, 384)[0]
    x = x + weight("embeddings.position_embeddings.weight", 512, 384)[:128]
    x = layer_norm(x, "embeddings.LayerNorm", 1e-12)
    for index in range(6):
        name = f"encoder.layer.{index}"
        q, k, v = (
            linear(x, f"{name}.attention.self.{part}", 384).view(8, 128, 12, 32).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        y = F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2)
        y = linear(y.reshape(8, 128, 384), f"{name}.attention.output.dense", 384)
        x = layer_norm(y + x, f"{name}.attention.output.LayerNorm", 1e-12)
        y = F.gelu(linear(x, f"{name}.intermediate.dense", 1536))
        x = layer_norm(
            linear(y, f"{name}.output.dense", 384) + x, f"{name}.output.LayerNorm", 1e-12
        )
    return F.normalize((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def distilgpt2() -> Tensor:
    def dense(x: Tensor, name: str, outputs: int) -> Tensor:
        matrix = weight(f"{name}.weight", x.shape[-1], outputs)
        return torch.addmm(weight(f"{name}.bias", outputs), x, matrix)

    words = weight("wte.weight", 50257, 768)
    keys, values = torch.zeros(2, 6, 1, 12, 16, 64)
    for at, token in enumerate(token_ids(16).tolist()):
        x = words[None, token] + weight("wpe.weight", 1024, 768)[at]
        for index in range(6):
            name = f"h.{index}"
            qkv = dense(layer_norm(x, f"{name}.ln_1", 1e-5), f"{name}.attn.c_attn", 3 * 768)
            q, keys[index, 0, :, at], values[index, 0, :, at] = qkv.view(3, 12, 64)
            k, v = keys[index, :, :, : at + 1], values[index, :, :, : at + 1]
            y = F.scaled_dot_product_attention(q.view(1, 12, 1, 64), k, v)
            x = x + dense(y.reshape(1, 768), f"{name}.attn.c_proj", 768)
            y = dense(layer_norm(x, f"{name}.ln_2", 1e-5), f"{name}.mlp.c_fc", 3072)
            x = x + dense(F.gelu(y, approximate="tanh"), f"{name}.mlp.c_proj", 768)
        logits = F.linear(layer_norm(x, "ln_f", 1e-5), words)
        logits.argmax().item()
    return logits


def resnet18(image: Tensor) -> Tensor:
    def conv_norm(x: Tensor, conv: str, norm: str, outputs: int, size: int, stride: int) -> Tensor:
        kernel = weight(f"{conv}.weight", outputs, x.shape[1], size, size)
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (weight(f"{norm}.{part}", outputs) for part in parts)
        y = F.conv2d(x, kernel, stride=stride, padding=size // 2)
        return F.batch_norm(y, mean, variance, scale, shift)

    x = F.max_pool2d(conv_norm(image, "conv1", "bn1", 64, 7, 2).relu_(), 3, 2, 1)
    for block in range(8):
        name, width = f"layer{block // 2 + 1}.{block % 2}", 64 << block // 2
        stride = width // x.shape[1]
        y = conv_norm(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).relu_()
        y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)
        if stride > 1:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, stride)
        x = y.add_(x).relu_()
    return linear(x.mean([2, 3]), "fc", 1000)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(256), nn.LayerNorm(256)
        self.attention = nn.MultiheadAttention(256, 4, batch_first=True)
        self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)

    def forward(self, x: Tensor) -> Tensor:
        # The module's own forward makes copies that this way avoids.
        qkv = F.linear(self.norm1(x), self.attention.in_proj_weight, self.attention.in_proj_bias)
        q, k, v = (part.view(8, 128, 4, 64).transpose(1, 2) for part in qkv.chunk(3, -1))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = self.attention.out_proj(y.transpose(1, 2).flatten(2)) + x
        return self.down(F.gelu(self.up(self.norm2(x)))) + x


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(256, 256), nn.Embedding(128, 256)
        self.layers = nn.Sequential(Layer(), Layer())
        self.norm, self.head = nn.LayerNorm(256), nn.Linear(256, 256)
        self.load_state_dict({name: weight(name, *x.shape) for name, x in self.named_parameters()})

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.layers(self.words(tokens) + self.positions.weight)))


@torch.inference_mode(False)
def train_step() -> Job:
    text = (seeded("a", 8, 129).abs() * 256).long() % 256
    tokens, next_tokens = text[:, :-1], text[:, 1:].flatten()
    model = Transformer()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    @torch.inference_mode(False)
    def step() -> Tensor:
        losses = F.cross_entropy(model(tokens).flatten(0, 1), next_tokens, reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        return losses.detach()

    step()
    step()
    return step


def dependent_adds(x: Tensor, step: Tensor) -> list[float]:
    for _ in range(1000):
        x = x + step
    return x.tolist()


def job(function: Callable[..., Any], *shapes: list[int]) -> Job:
    return partial(function, *(seeded("abc"[i], *shape) for i, shape in enumerate(shapes)))


WORKLOADS: dict[str, Callable[[], Job]] = {
    "matmul1024": lambda: job(torch.matmul, [1024, 1024], [1024, 1024]),
    "gemv": lambda: job(torch.matmul, [1, 768], [768, 3072]),
    "bmm": lambda: job(torch.matmul, [12, 128, 64], [12, 64, 128]),
    "gelu_chain": lambda: job(lambda a, b, c: F.gelu(a * b + c) * 0.5, *[[4 * MI]] * 3),
    "sum16M": lambda: job(torch.sum, [16 * MI]),
    "softmax": lambda: job(lambda a: a.softmax(-1), [4096, 1024]),
    "layernorm": lambda: job(
        lambda a, b, c: F.layer_norm(a, [768], b, c), [4096, 768], [768], [768]
    ),
    "transpose": lambda: job(lambda a: a.t().contiguous(), [2048, 2048]),
    "conv2d": lambda: job(partial(F.conv2d, padding=1), [1, 64, 56, 56], [64, 64, 3, 3]),
    "tiny1000": lambda: job(dependent_adds, [16], [16]),
    "upload64": lambda: job(lambda a: torch.tensor(a.numpy()), [16 * MI]),
    "download64": lambda: job(lambda a: a.numpy().copy(), [16 * MI]),
    "minilm": lambda: minilm,
    "distilgpt2": lambda: distilgpt2,
    "resnet18": lambda: job(resnet18, [1, 3, 224, 224]),
    "train_step": train_step,
    "start": lambda: job(torch.matmul, [256, 256], [256, 256]),
}


def prepare(name: str) -> Job:
    """Do the workload once, and print the elements of `probe_indices`."""
    weight.cache_clear()
    run = WORKLOADS[name]()
    result = torch.as_tensor(run()).flatten()
    print(*(f"{result[-1 - i * 2654435761 % len(result)]:.7g}" for i in range(16)), flush=True)
    return run


def seconds(run: Job) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(int(os.environ.get("SITU_BENCH_THREADS", torch.get_num_threads())))
    if sys.argv[1:]:
        prepare(sys.argv[1])
        return
    print(torch.__version__, flush=True)
    run: Job = list
    for request in map(str.strip, sys.stdin):
        if request.isdigit():
            print(*[seconds(run) for _ in range(int(request))], flush=True)
        else:
            run = prepare(request)


if __name__ == "__main__":
    main()
