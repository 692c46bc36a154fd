"""PyTorch's side of the benchmark: a twin of each workload in crates/bench/src/workloads.

`python pytorch.py DEVICE REQUEST` does one workload, and prints the elements that Situ checks.
A request is a twin's name, a dtype, the copies of a model's batch, and the inputs' shapes:

    python pytorch.py cpu matmul f32 1 64x32 32x16

With only a device it serves the runner, by the protocol in benches/src/peer.rs.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Job = Callable[[], Any]

PERIOD = 1_000_003
PROBES = 64
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
DEVICE = torch.device(sys.argv[1])
# On the CPU this takes a third off ResNet's time.
IMAGE_FORMAT = torch.channels_last if DEVICE.type == "cpu" else torch.contiguous_format
THREADS = int(os.environ.get("SITU_BENCH_THREADS", torch.get_num_threads()))


@cache
def table() -> Tensor:
    x = torch.arange(PERIOD, device=DEVICE)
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


@cache
def joined_qkv(name: str, *shape: int) -> Tensor:
    """A parameter of BERT's query, key and value layers as one."""
    return torch.cat([weight(name.format(part), *shape) for part in ("query", "key", "value")])


@cache
def folded(conv: str, norm: str, *shape: int) -> tuple[Tensor, Tensor]:
    """The filters and the bias of a convolution, with the batch norm after it folded in."""
    parts = ("running_mean", "running_var", "weight", "bias")
    mean, variance, scale, shift = (weight(f"{norm}.{part}", shape[0]) for part in parts)
    scale = scale / (variance + 1e-5).sqrt()
    filters = weight(f"{conv}.weight", *shape) * scale.view(-1, 1, 1, 1)
    return filters.contiguous(memory_format=IMAGE_FORMAT), shift - mean * scale


def token_ids(count: int) -> list[int]:
    return [(1000 + index * 7919) % 30000 for index in range(count)]


def minilm(ids: Tensor) -> Tensor:
    ids = ids.to(DEVICE)
    mask = torch.ones_like(ids, dtype=torch.bool)
    x = F.embedding(ids, weight("embeddings.word_embeddings.weight", 30522, 384))
    x = x + weight("embeddings.token_type_embeddings.weight", 2, 384)[0]
    x = x + weight("embeddings.position_embeddings.weight", 512, 384)[:128]
    x = layer_norm(x, "embeddings.LayerNorm", 1e-12)
    for index in range(6):
        name = f"encoder.layer.{index}"
        part = name + ".attention.self.{}"
        qkv = F.linear(x, joined_qkv(f"{part}.weight", 384, 384), joined_qkv(f"{part}.bias", 384))
        q, k, v = qkv.view(-1, 128, 3, 12, 32).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2)
        y = linear(y.reshape(-1, 128, 384), f"{name}.attention.output.dense", 384)
        x = layer_norm(y + x, f"{name}.attention.output.LayerNorm", 1e-12)
        y = F.gelu(linear(x, f"{name}.intermediate.dense", 1536))
        x = layer_norm(
            linear(y, f"{name}.output.dense", 384) + x, f"{name}.output.LayerNorm", 1e-12
        )
    return F.normalize((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu()


def distilgpt2() -> Tensor:
    def dense(x: Tensor, name: str, outputs: int) -> Tensor:
        matrix = weight(f"{name}.weight", x.shape[-1], outputs)
        return torch.addmm(weight(f"{name}.bias", outputs), x, matrix)

    words = weight("wte.weight", 50257, 768)
    keys, values = torch.zeros(2, 6, 1, 12, 16, 64, device=DEVICE)
    for at, token in enumerate(token_ids(16)):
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
    return logits.cpu()


def resnet18(image: Tensor) -> Tensor:
    def conv_norm(x: Tensor, conv: str, norm: str, outputs: int, size: int, stride: int) -> Tensor:
        filters, bias = folded(conv, norm, outputs, x.shape[1], size, size)
        return F.conv2d(x, filters, bias, stride=stride, padding=size // 2)

    x = F.max_pool2d(conv_norm(image, "conv1", "bn1", 64, 7, 2).relu_(), 3, 2, 1)
    for block in range(8):
        name, width = f"layer{block // 2 + 1}.{block % 2}", 64 << block // 2
        stride = width // x.shape[1]
        y = conv_norm(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).relu_()
        y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)
        if stride > 1:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, stride)
        x = y.add_(x).relu_()
    return linear(x.mean([2, 3]), "fc", 1000).cpu()


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(256), nn.LayerNorm(256)
        self.attention = nn.MultiheadAttention(256, 4, batch_first=True)
        self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)

    def forward(self, x: Tensor) -> Tensor:
        # The module's own forward makes copies that this way avoids.
        qkv = F.linear(self.norm1(x), self.attention.in_proj_weight, self.attention.in_proj_bias)
        q, k, v = (part.view(-1, 128, 4, 64).transpose(1, 2) for part in qkv.chunk(3, -1))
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
def train_step(copies: int) -> Job:
    text = (seeded("a", 8, 129).abs() * 256).long().repeat(copies, 1) % 256
    tokens, next_tokens = text[:, :-1], text[:, 1:].flatten()
    model = Transformer().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    @torch.inference_mode(False)
    def step() -> Tensor:
        losses = F.cross_entropy(model(tokens).flatten(0, 1), next_tokens, reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        return losses.detach().cpu()

    step()
    step()
    return step


def dependent_adds(count: int, x: Tensor, step: Tensor) -> list[float]:
    for _ in range(count):
        x = x + step
    return x.tolist()


def upload(x: Tensor) -> Job:
    return partial(x.cpu().to, DEVICE, copy=True)


def download(x: Tensor) -> Any:
    return x.cpu() if x.is_cuda else x.numpy().copy()


# Ops on inputs that are already on the device.
OPS: dict[str, Callable[..., Any]] = {
    "matmul": torch.matmul,
    "matmul_nt": F.linear,
    "matmul_tn": lambda a, b: a.t() @ b,
    "gelu_chain": lambda a, b, c: F.gelu(a * b + c) * 0.5,
    "add_transposed": lambda a, b: a + b.t(),
    "sum": torch.sum,
    "sum_columns": lambda a: a.sum(0),
    "softmax": lambda a: a.softmax(-1),
    "layernorm": lambda a, b, c: F.layer_norm(a, b.shape, b, c),
    "transpose": lambda a: a.t().contiguous(),
    "conv2d": partial(F.conv2d, padding=1),
    "attention": F.scaled_dot_product_attention,
    "download64": download,
}

# Makers of a job, from the copies of the batch and the inputs.
JOBS: dict[str, Callable[..., Job]] = {
    "peak_copy": lambda _, a: partial(torch.empty_like(a).copy_, a),
    "tiny1000": lambda copies, a, b: partial(dependent_adds, 1000 * copies, a, b),
    "upload64": lambda _, a: upload(a),
    "minilm": lambda copies: partial(minilm, torch.tensor(token_ids(1024) * copies).view(-1, 128)),
    "distilgpt2": lambda _: distilgpt2,
    "resnet18": lambda copies, a: partial(resnet18, a.repeat(copies, 1, 1, 1)),
    "train_step": lambda copies, _: train_step(copies),
}


def leaves(*inputs: Tensor) -> list[Tensor]:
    return [x.requires_grad_() for x in inputs]


def indices(x: Tensor, bound: int) -> Tensor:
    return ((x + 1) * (bound / 2)).long().clamp(max=bound - 1)


def slopes(y: Tensor, *inputs: Tensor) -> Any:
    return sum(slope.abs().mean() for slope in torch.autograd.grad((y * y).sum(), inputs))


def nbody(places: Tensor) -> Tensor:
    gaps = places[None] - places[:, None]
    return (gaps * ((gaps * gaps).sum(-1, keepdim=True) + 0.01) ** -1.5).sum(1)


def rnn(x: Tensor, matrix: Tensor) -> Tensor:
    state = x[0]
    for step in x:
        state = (state @ matrix + step).tanh()
    return state


attend = F.scaled_dot_product_attention

EVERYDAY: dict[str, Callable[..., Any]] = {
    "gemv_bf16": F.linear,
    "rows8": F.linear,
    "matmul_f64": lambda a: a @ a,
    "tiny_bmm": torch.matmul,
    "einsum3": partial(torch.einsum, "ij,jk,kl->il"),
    "attention_causal": lambda q: attend(q, q, q, is_causal=True),
    "attention_decode": lambda q, k: attend(q, k, k, enable_gqa=True),
    "attention_backward": lambda q, k: slopes(attend(q, k, k, is_causal=True), q, k),
    "rope": lambda x, cos, sin: x * cos + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin,
    "conv_stem": partial(F.conv2d, padding=1, stride=2),
    "conv_depthwise": partial(F.conv2d, padding=3, groups=96),
    "conv_transpose": partial(F.conv_transpose2d, padding=1, stride=2),
    "conv1d_audio": partial(F.conv1d, padding=9, dilation=3),
    "conv_backward": lambda x, w: slopes(F.conv2d(x, w, padding=1), x, w),
    "conv_stride_backward": lambda x, w: slopes(F.conv2d(x, w, padding=1, stride=2), x, w),
    "blur": partial(F.conv2d, padding=2),
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max_pool_backward": lambda x: slopes(F.max_pool2d(x, 2), x),
    "batch_norm_backward": lambda x, w: slopes(
        F.batch_norm(x, None, None, w, training=True).relu(), x, w
    ),
    "group_norm": lambda x, w: F.silu(F.group_norm(x, 32, w, w)),
    "resize": lambda x: F.interpolate(x, (720, 1280), mode="bilinear"),
    "upsample": lambda x: F.interpolate(x, (256, 256)),
    "pad_reflect": lambda x: F.pad(x, (2, 2, 2, 2), "reflect"),
    "image_to_planes": lambda x: (x.permute(2, 0, 1).float() / 255).contiguous(),
    "laplacian_roll": lambda x: x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1) - x * 4,
    "distances": lambda p, q: (p - q).pow(2).sum(-1).amin(-1),
    "nbody": nbody,
    "cat_channels": lambda x: torch.cat([x] * 4, 1).relu(),
    "stack_last": lambda x: torch.stack([x] * 3, -1),
    "sort": lambda x: x.sort(stable=True)[0],
    "topk_vocab": lambda x: x.topk(50)[0],
    "argmax_rows": lambda x: x.argmax(-1),
    "cumsum": lambda x: x.cumsum(0),
    "var_rows": lambda x: x.var(-1),
    "embedding": F.embedding,
    "embedding_backward": lambda index, w: slopes(F.embedding(index, w), w),
    "histogram": lambda index, bins, values: bins.scatter_add(0, index, values),
    "masked_select": lambda x: x.masked_select(x > 0.5),
    "cross_entropy_backward": lambda x, t: torch.autograd.grad(F.cross_entropy(x, t), x)[0],
    "randn": torch.randn_like,
    "pow_sin": lambda x: x.abs() ** 2.2 + x.sin(),
    "rnn200": rnn,
}


def eigh(a: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(a)
    return (vectors.square() * values.abs()[..., None, :]).sum(-1)


def svd(a: Tensor) -> Tensor:
    u, s, vh = torch.linalg.svd(a, full_matrices=False)
    return ((u.square() + vh.mT.square()) * s[..., None, :]).sum(-1)


def eig(a: Tensor) -> Tensor:
    values, vectors = torch.linalg.eig(a)
    return (vectors.abs() * values.abs()[..., None, :]).sum(-1)


def regular(a: Tensor, *rest: Tensor) -> list[Tensor]:
    side = a.shape[-1]
    return [(a / (2 * math.sqrt(side)) + torch.eye(side, device=DEVICE)).roll(1, -2), *rest]


def definite(a: Tensor, *rest: Tensor) -> list[Tensor]:
    side = a.shape[-1]
    return [(a + a.mT) / (2 * side) + torch.eye(side, device=DEVICE), *rest]


def paired(pairs: Tensor) -> list[Tensor]:
    return [torch.view_as_complex(pairs)]


# Each has a large and a small twin, and may say what it makes of its seeded inputs.
ALGEBRA: dict[str, tuple[Callable[..., Any], Callable[..., list[Tensor]] | None]] = {
    "fft": (lambda z: torch.view_as_real(torch.fft.fft(z)), paired),
    "fft_prime": (lambda z: torch.view_as_real(torch.fft.fft(z)), paired),
    "rfft": (lambda x: torch.view_as_real(torch.fft.rfft(x)), None),
    "fft2": (lambda z: torch.view_as_real(torch.fft.fft2(z)), paired),
    "solve": (torch.linalg.solve, regular),
    "solve_triangular": (partial(torch.linalg.solve_triangular, upper=False), definite),
    "inv": (torch.linalg.inv, regular),
    "slogdet": (lambda a: torch.add(*torch.linalg.slogdet(a)), regular),
    "cholesky": (torch.linalg.cholesky, definite),
    "lu": (lambda a: reduce(torch.add, torch.linalg.lu(a)), regular),
    "qr": (lambda a: torch.add(*map(torch.abs, torch.linalg.qr(a))), regular),
    "eigh": (eigh, None),
    "svd": (svd, None),
    "pinv": (torch.linalg.pinv, regular),
    "eig": (eig, None),
    "lstsq": (lambda a, b: torch.linalg.lstsq(a, b).solution, None),
}
SIZED = {f"{name}_{size}": job for name, job in ALGEBRA.items() for size in ("large", "small")}
EVERYDAY |= {name: run for name, (run, _) in SIZED.items()}

# What some of them make of their seeded inputs, before the timing starts.
INPUTS: dict[str, Callable[..., list[Tensor]]] = {
    "image_to_planes": lambda x: [((x + 1) * 128).to(torch.uint8)],
    "embedding": lambda index, w: [indices(index, len(w)), w],
    "embedding_backward": lambda index, w: [indices(index, len(w)), *leaves(w)],
    "histogram": lambda index, bins, values: [indices(index, len(bins)), bins, values],
    "cross_entropy_backward": lambda x, t: [*leaves(x), indices(t, x.shape[1])],
    "rnn200": lambda x, matrix: [x, matrix * 0.05],
}
INPUTS |= {name: make for name, (_, make) in SIZED.items() if make}


def everyday(twin: str, inputs: list[Tensor]) -> Job:
    has_gradients = twin.endswith("backward")
    mode = torch.inference_mode(not has_gradients)
    with mode:
        copies = [x.clone() for x in inputs]
        make = INPUTS.get(twin, leaves if has_gradients else None)
        made = make(*copies) if make else copies
    return mode(partial(EVERYDAY[twin], *made))


def prepare(twin: str, dtype: str, copies: str, *shapes: str) -> Job:
    for cached in (weight, joined_qkv, folded):
        cached.cache_clear()
    sizes = (map(int, shape.split("x")) for shape in shapes)
    inputs = [seeded("abc"[i], *shape).to(DTYPES[dtype]) for i, shape in enumerate(sizes)]
    if twin in EVERYDAY:
        return everyday(twin, inputs)
    return partial(OPS[twin], *inputs) if twin in OPS else JOBS[twin](int(copies), *inputs)


def print_probes(run: Job) -> None:
    """Do the workload once, and print the elements of `probe_indices`."""
    result = torch.as_tensor(run()).flatten()
    probes = result[[-1 - i * 2654435761 % len(result) for i in range(PROBES)]]
    print(*(f"{value:.7g}" for value in probes.tolist()), flush=True)


def seconds(run: Job, runs: int) -> float:
    start = time.perf_counter()
    for _ in range(runs):
        run()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize(DEVICE)
    return time.perf_counter() - start


def serve(name: str, version: str, known: list[str], prepare: Callable[..., Job]) -> None:
    is_cuda = DEVICE.type == "cuda"
    hardware = torch.cuda.get_device_name(DEVICE) if is_cuda else f"{THREADS} threads"
    print(f"{name}:{DEVICE}", version, hardware, " ".join(known), sep="\t", flush=True)
    run: Job = list
    for request in map(str.strip, sys.stdin):
        try:
            if request.isdigit():
                print(seconds(run, int(request)), flush=True)
            else:
                run = list  # frees the last workload's memory
                run = prepare(*request.split())
                print_probes(run)
        except RuntimeError as error:
            print("error", *str(error).split(), flush=True)


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(THREADS)
    # TF32 keeps 10 bits of each factor, so it is not the f32 that Situ computes.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    if sys.argv[2:]:
        print_probes(prepare(*sys.argv[2:]))
    else:
        version = torch.__version__.split("+")[0]
        serve("torch", f"PyTorch {version}", [*DTYPES, *OPS, *JOBS, *EVERYDAY], prepare)


if __name__ == "__main__":
    main()
