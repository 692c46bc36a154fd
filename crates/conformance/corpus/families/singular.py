"""Zeros, ties, bounds, infinities and masks, with first and second derivatives.

Each case packs many points, since a GPU compiles several shaders for it. `nan=` marks the cases in
which Situ gives a number for PyTorch's NaN; docs/gradients.md lists them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import torch
from torch import Tensor

from ..case import BF16, BOOL, F16, F32, I64, Args, Operand
from ..data import INF, NAN, case, rand, tensor, transposed
from ..singular_oracle import Point

Points = Iterator[Point]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, NAN]
INFINITIES = [INF, -INF]
TINY = [1e-30, -1e-30, 1e-10]
HUGE = [1e30, -1e30, 1e10, -1e10]
#: Where exp saturates, and where it nearly overflows.
STEEP = [20.0, -20.0, 80.0, -80.0, 200.0, -200.0]
ALL = EDGES + INFINITIES + TINY + HUGE + STEEP


def at(
    op: str,
    label: str,
    *inputs: Operand,
    nan: Literal["limit", "zero"] | None = None,
    mutes_last: bool = False,
    relative: bool = False,
    second: bool = True,
    **args: Any,
) -> Point:
    return Point(case(op, f"at_{label}", *inputs, **args), nan, mutes_last, relative, second)


def each(op: str, label: str, *inputs: Sequence[float] | float, **options: Any) -> Point:
    """An elementwise op at every mix of its inputs' points, with a cotangent and with none."""
    columns = iter(zip(*product(*(x for x in inputs if isinstance(x, Sequence))), strict=True))
    operands = [tensor([next(columns)] * 2) if isinstance(x, Sequence) else x for x in inputs]
    return at(op, label, *operands, mutes_last=True, **options)


def cases() -> Points:
    for family in (_unary, _binary, _reductions, _rows, _losses, _windows, _empty, _halves):
        yield from family()


def _unary() -> Points:
    for op in ("abs", "sign", "relu", "floor", "round"):
        yield each(op, "kinks", [*ALL, 1.5, 2.5])
    for op in ("sqrt", "rsqrt", "reciprocal", "log", "log2", "log1p"):
        yield each(op, "poles", EDGES + INFINITIES + [1e-10, 1e10, 1e30], relative=True)
    for op in ("exp", "exp2", "sinh", "cosh", "atan"):
        yield each(op, "extremes", ALL, relative=op != "sinh")
    for op in ("expm1", "tanh", "erf", "sigmoid", "softplus"):
        yield each(op, "extremes", ALL)
    yield each("softplus", "threshold", [*ALL, 1.5], beta=2.0, threshold=3.0, second=False)
    for op in ("sin", "cos", "tan"):
        yield each(op, "edges", EDGES + INFINITIES + TINY)
    for op in ("asin", "acos"):
        yield each(op, "edges", [*EDGES, *INFINITIES, *TINY, 0.999, -0.999], relative=True)
    yield at("asin", "edges", transposed(tensor([[1.0, 0.5, 0], [-1, 0.25, 2]])))
    # PyTorch's backends disagree on these at infinity.
    finite = EDGES + TINY + HUGE + STEEP
    yield each("silu", "extremes", finite)
    for form in ("none", "tanh"):
        yield each("gelu", "extremes", finite, approximate=form)
    for slope in (0.0, -0.5):
        yield each("leaky_relu", "kink", ALL, negative_slope=slope)
    for low, high in ((0.0, 1.0), (-1.0, None), (None, 0), (1.0, 1.0), (1.0, -1.0), (-INF, INF)):
        yield each("clamp", "bounds", ALL, min=low, max=high)


def _binary() -> Points:
    edges = EDGES + INFINITIES
    for op in ("mul", "div", "maximum", "minimum"):
        yield each(op, "edges", edges, edges)
    yield each("div", "extremes", [1e-30, 1e30, 1.0], [1e-5, 1e30, 1e20], relative=True)
    yield at("atan2", "origin", tensor([[0.0], [1.0]]), tensor([0.0, -0.0, 2.0]), second=False)
    yield each("maximum", "scalar", edges, 0.0)
    yield each("remainder", "multiples", [0.0, 3.0, -3.0, 4.0, INF], [1.5, -1.5, 0.0, INF, -INF])
    yield each("atan2", "axes", edges, edges, nan="limit")
    sides = [0.0, 1e-30, -1e-25, 1.0, 1e25, -1e30]
    yield each("atan2", "extremes", sides, sides, relative=True, second=False)
    yield each("pow", "edges", [*edges, 2.0], [*edges, 2.0, 3.0, 1.5])
    for exponent in (0, 1, 2, 3, -1, 2.5):
        yield each("pow", "base", [*edges, 1e-5, 1e5], exponent)
    # At -0 and -inf, PyTorch takes these values from sqrt, but later derivatives from C's pow.
    yield each("pow", "root", edges, 0.5, second=False)
    yield each("pow", "root", [0.0, 4.0, -1.0, INF, NAN], -0.5)
    for base in (0.0, 2.0):
        yield each("pow", "exponent", base, edges)
    x, mask = tensor([edges, edges]), tensor([[True], [False]], BOOL)
    yield at("where", "untaken", mask, x, x.flip(1))
    yield at("masked_fill", "infinity", x, mask, value=-INF)


def _reductions() -> Points:
    ties = rand([3, 2, 4, 3], F32, 0, 2).round()
    for dim in ([0, 2], [1, 3], [0, 1, 3], None):
        yield at("max", "ties", ties, dim=dim, second=dim == [0, 2])
    yield at("min", "ties", transposed(ties), dim=[0, 2], keepdim=True, second=False)
    rows = tensor([[-INF] * 3, [INF, 1, INF], [0.0, -0.0, -1], [1, NAN, 2], [2, 2, 2]])
    for op in ("max", "min", "sum", "cumsum"):
        yield at(op, "infinities", rows, dim=1 if op == "cumsum" else [1])
    for descending in (False, True):
        yield at("sort", "ties", rows, descending=descending)
    yield at("topk", "ties", tensor([[INF, 1, -INF, -INF], [0, 0, 5, 1]]), k=2)

    # Every way to put zeros among four factors.
    factors = tensor(list(product([0.0, 1.0], repeat=4))) * tensor([2.0, -3.0, 0.5, 5.0])
    yield at("prod", "zeros", factors, dim=[1])
    yield at("prod", "zeros", factors.reshape(16, 2, 2).transpose(0, 1), dim=[0, 2], second=False)
    yield at("cumprod", "zeros", factors, dim=1)
    yield at("cumprod", "zeros", factors.T, dim=0, second=False)

    vectors = tensor([[0.0, -0.0, 0], [0, -2, 0], [2, -2, 2], [0, 3, -4], [1, 2, 3]])
    for p in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, -1.0, -2.0, INF, -INF):
        yield at("norm", "zeros", vectors, p=p, dim=[1])
    for p in (2.0, -1.0):
        yield at("norm", "infinities", tensor([[INF, 1], [NAN, 0], [-INF, 0]]), p=p, dim=[1])
    yield at("norm", "ties", ties - 1, p=INF, dim=[0, 2], second=False)
    scales = tensor([[1e-30], [1e-20], [1e20], [1e30]])
    yield at("norm", "extremes", vectors[3] * scales, dim=[1], second=False)
    yield at("std", "extremes", vectors[3] * scales, dim=[1], second=False)
    yield at("norm", "extremes", vectors[3] * scales, p=3.0, dim=[1], second=False)
    constant = tensor([[0.0] * 3, [0.1] * 3, [-7.3] * 3, [1e30] * 3, [1, 1, 4]])
    for op in ("var", "std"):
        yield at(op, "constant", constant, dim=[1])
    yield at("std", "one_element", constant[:, :1], dim=[1], correction=0, second=False)
    yield at("var", "no_freedom", constant[:, :1], dim=[1], second=False)


#: Logits with masked classes, with one class left, and with a wide spread.
MASKED = tensor([[0, 0, -INF], [-INF, 2, -INF], [-INF, 1, 3], [-1e30, 0, 0], [200, -200, 0]])


def _rows() -> Points:
    hopeless = tensor([[-INF] * 3, [INF, 0, 1], [NAN, 0, 1]])
    for op in ("softmax", "log_softmax"):
        yield at(op, "masked", torch.cat([hopeless, MASKED]), dim=1, mutes_last=True)
    yield at("logsumexp", "masked", MASKED, dim=[1], mutes_last=True)
    yield at("logsumexp", "all_masked", torch.cat([MASKED, hopeless[:1]]), dim=[1], nan="zero")
    yield at("logsumexp", "infinite", torch.cat([hopeless[1:], MASKED]), dim=[1])

    flat = tensor([[0.0] * 4, [3.0] * 4, [1, 1, 1, 2]])
    weight, bias = tensor([0.0, 1, -2, 0.5]), rand([4])
    yield at("layer_norm", "constant", flat, weight, bias, normalized_shape=[4], eps=0.25)
    yield at("layer_norm", "no_eps", flat, normalized_shape=[4], eps=0.0)
    yield at("layer_norm", "one_element", flat[:, :1], normalized_shape=[1], second=False)
    yield at("rms_norm", "zeros", flat, weight, normalized_shape=[4], eps=0.25)
    yield at("group_norm", "constant", flat[..., None], weight, bias, num_groups=2, eps=0.25)
    yield at("batch_norm", "constant", flat.T, None, None, weight[:3], training=True, eps=0.25)

    q, k, v = (rand([1, 2, 3, 4], F32, -1, 1, seed) for seed in range(3))
    keep = tensor([[False, False, False], [False, True, False], [True, False, True]], BOOL)
    yield at("attention", "masked_row", q, k[:, :1], v[:, :1], keep, second=False)
    yield at("attention", "masked_row", q, k, v, torch.where(keep, 0.5, -INF))
    yield at("attention", "saturated", q * 0, k, v, is_causal=True, scale=0.0, second=False)


def _losses() -> Points:
    op = "cross_entropy"
    labels, weight = tensor([0, 1, 2, 1, 1], I64), tensor([2.0, 0.5, 0.0])
    yield at(op, "masked", MASKED, labels)
    yield at(op, "masked_label", MASKED, tensor([2, 0, 1, 0, 1], I64), reduction="none")
    yield at(op, "smoothed", MASKED, labels, reduction="none", label_smoothing=0.1)
    unwanted = MASKED[[0, 0, 3]], tensor([2, 0, 2], I64), weight
    yield at(op, "zero_weight", *unwanted, nan="limit")
    yield at(op, "zero_weight", *unwanted, reduction="sum", label_smoothing=0.1, nan="limit")
    padded = tensor([[-INF] * 3, [NAN, INF, 0], [-INF, 1, 2], [0, 1, 2]])
    yield at(op, "ignored", padded, tensor([-100, -100, -100, 1], I64), nan="zero")
    pixels = padded.T[None], tensor([[0, 0, 0, 1]], I64), weight
    yield at(op, "ignored", *pixels, ignore_index=0, label_smoothing=0.1, nan="zero", second=False)
    yield at(op, "all_ignored", MASKED, tensor([1] * 5, I64), ignore_index=1)
    shares = tensor([[0.5, 0.5, 0], [0, 1, 0], [0.5, 0.5, 0], [0, 0, 0], [0, 0, 1]])
    yield at(op, "soft", MASKED, shares, reduction="none", nan="limit")
    yield at(op, "soft_zero_weight", MASKED[:1], tensor([[0.25, 0.25, 0.5]]), weight, nan="limit")

    op = "binary_cross_entropy_with_logits"
    logits = tensor([[x] * 3 for x in (0.0, -0.0, 1, 200, -200, 1e30, -1e30, INF, -INF, NAN)])
    targets = tensor([0.0, 0.25, 1]).expand_as(logits)
    yield at(op, "certain", logits, targets, reduction="none", nan="limit")
    weights = tensor([2.0, 0, 0.5]), tensor([0.0, 3, 2])
    weighted = at(op, "zero_weight", logits, targets, *weights, reduction="none", nan="limit")
    yield replace(weighted, constants=(1,))
    yield each("mse_loss", "edges", [0.0, 1.0, 1e30, INF], [0.0, 1.0, INF], reduction="none")


def _windows() -> Points:
    images = torch.stack([rand([4, 5], F32, 0, 1).round(), torch.full([4, 5], -INF)] * 2)[None]
    images[0, 2, 1, 1:3], images[0, 3, 2, 3] = NAN, 0
    pools: list[Args] = [
        {"kernel_size": [2, 2], "ceil_mode": True},
        {"kernel_size": [3, 3], "stride": [1, 2], "padding": [1, 1]},
        {"kernel_size": [2, 2], "stride": [1, 1], "padding": [1, 1], "dilation": [2, 2]},
    ]
    for args in pools:
        yield at("max_pool2d", "ties", images, second="padding" not in args, **args)
    line = torch.full([1, 1, 1, 40], -INF)
    long: Args = {"kernel_size": [1, 35], "stride": [1, 2], "padding": [0, 17]}
    yield at("max_pool2d", "ties", line, second=False, **long)
    yield at("avg_pool2d", "infinities", images, kernel_size=[2, 2], padding=[1, 1], second=False)
    yield at("adaptive_avg_pool2d", "infinities", images, output_size=[3, 2], second=False)
    yield at("interpolate", "infinities", images, size=[5, 3], second=False)
    yield at("interpolate", "infinities", images, size=[7, 8], mode="bilinear", second=False)
    x, index = tensor([[INF, -INF, NAN], [0, 1, 2]]), tensor([[0, 0, 2], [1, 1, 1]], I64)
    yield at("gather", "repeats", x, index, dim=1)
    yield at("scatter_add", "repeats", x, index, x.flip(0), dim=1)
    yield at("tril", "infinities", x)
    yield at("matmul", "zeros", x, tensor([[0.0, 1], [0, 0], [0, 2]]))


def _empty() -> Points:
    nothing = rand([2, 0])
    for op in ("sum", "mean", "prod", "logsumexp", "norm", "std"):
        yield at(op, "empty", nothing, dim=[1])
    for op in ("softmax", "cumprod"):
        yield at(op, "empty", nothing, dim=1)
    for op in ("asin", "sinh"):
        yield at(op, "empty", nothing)
    yield at("max", "empty", nothing, dim=[0])
    yield at("mul", "empty", nothing, rand([2, 1]))
    yield at("matmul", "empty", nothing, rand([0, 3]))
    yield at("linear", "empty", rand([0, 2]), rand([3, 2]), rand([3]))
    yield at("cat", "empty", nothing, rand([2, 1]), dim=1)
    yield at("index_select", "empty", rand([3, 2]), rand([0], I64), dim=0)
    yield at("masked_select", "empty", rand([2]), tensor([False, False], BOOL))
    yield at("layer_norm", "empty", rand([0, 2]), rand([2]), normalized_shape=[2])
    yield at("conv2d", "empty", rand([0, 1, 2, 2]), rand([1, 1, 1, 1]), rand([1]))
    yield at("cross_entropy", "empty", rand([0, 3]), rand([0], I64))
    yield at("cross_entropy", "empty", rand([0, 3]), rand([0, 3]), reduction="sum")


def _halves() -> Points:
    """The results fit, but steps on the way to them would overflow or cancel in 16 bits."""

    def half(values: Any) -> Tensor:
        return tensor(values, F16)

    large = half([[300, -400, 500, 60000], [1000, 1001, 1002, 1004]])
    for op in ("norm", "std", "logsumexp"):
        yield at(op, "half", large, dim=[1])
    yield at("layer_norm", "half", large, normalized_shape=[4])
    yield at("batch_norm", "half", large.T, training=True)
    yield at("atan2", "half", large, large.flip(1))
    yield at("prod", "half", half([300, 300, 0.01]), dim=[0])
    yield at("mse_loss", "half", half([300, 0, 0, 0]), half([0, 0, 0, 0]))
    yield at("einsum", "half", half([300]), half([300]), half([0.001]), equation="i,j,k->ijk")
    yield at("cross_entropy", "half", half([[6e4, -6e4, 0]]), half([[0.75, 0.25, 0]]))
    yield at("clamp", "half", half([0.1, 0.2, 0.3]), min=0.125, max=0.25)
    for op in ("silu", "softplus", "cosh"):
        yield at(op, "half", half([-11.5, -3, 0.001, 11.5]))
    near_one = tensor([0.99609375, -0.5, 0.01], BF16)
    for op in ("asin", "sigmoid"):
        yield at(op, "half", near_one)
    yield at("binary_cross_entropy_with_logits", "half", near_one * 8, near_one.abs())
