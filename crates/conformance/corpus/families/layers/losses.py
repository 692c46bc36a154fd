"""Losses. Their cases take turns at the reductions."""

import warnings
from dataclasses import replace
from itertools import cycle
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ... import tolerance as tol
from ...case import BF16, F16, F32, F64, I32, I64, Args, Operand
from ...data import INF, NAN, Cases, case, error, indices, rand, sliced, tangled, tensor, transposed
from ...ops import family_of
from ..singular import Points, at

warnings.filterwarnings("ignore", message="reduction: .mean. divides")


def _multi_margin(x: Tensor, target: Tensor, weight: Tensor | None, **args: Any) -> Tensor:
    return F.multi_margin_loss(x, target, weight=weight, **args)


op = family_of("layers")
MEAN: Args = {"reduction": "mean"}
op("l1_loss", tol.COMPOSITE, **MEAN)
op("smooth_l1_loss", tol.COMPOSITE, **MEAN, beta=1.0)
op("huber_loss", tol.COMPOSITE, **MEAN, delta=1.0)
op("kl_div", tol.EXP_COMPOSITE, **MEAN, log_target=False)
op("binary_cross_entropy", tol.EXP_COMPOSITE, slots=3, constants=(2,), **MEAN)
op("nll_loss", tol.COMPOSITE, slots=3, constants=(2,), **MEAN, ignore_index=-100)
op("soft_margin_loss", tol.EXP_COMPOSITE, constants=(1,), **MEAN)
op("multilabel_soft_margin_loss", tol.EXP_COMPOSITE, slots=3, constants=(2,), **MEAN)
op("hinge_embedding_loss", tol.COMPOSITE, constants=(1,), **MEAN, margin=1.0)
op("margin_ranking_loss cosine_embedding_loss", tol.COMPOSITE, constants=(2,), **MEAN, margin=0.0)
op("triplet_margin_loss", tol.EXP_COMPOSITE, **MEAN, margin=1.0, p=2.0, swap=False)
op(
    "multi_margin_loss",
    tol.COMPOSITE,
    _multi_margin,
    slots=3,
    constants=(2,),
    **MEAN,
    margin=1.0,
    p=1,
)
op(
    "ctc_loss",
    tol.EXP_COMPOSITE,
    None,
    "input_lengths target_lengths",
    **MEAN,
    blank=0,
    zero_infinity=False,
)

SHAPE = (5, 4)
X, Y, Z = (rand(SHAPE, seed=seed) for seed in range(3))
SHARES, SIGNS = rand(SHAPE, F32, 0.05, 0.95, seed=3), Z.sign()
CLASSES, WEIGHT = indices([5], 4), rand([4], F32, 0.5, 2, seed=4)
#: For each loss: its inputs, and args that are not the defaults.
LOSSES: dict[str, tuple[list[Tensor], Args]] = {
    "l1_loss": ([X, Y], {}),
    "smooth_l1_loss": ([X, Y], {"beta": 2.0}),
    "huber_loss": ([X, Y], {"delta": 1.5}),
    "kl_div": ([X, SHARES], {}),
    "binary_cross_entropy": ([X.sigmoid(), SHARES, WEIGHT], {}),
    "nll_loss": ([X, CLASSES, WEIGHT], {"ignore_index": int(CLASSES[0])}),
    "soft_margin_loss": ([X, SIGNS], {}),
    "multilabel_soft_margin_loss": ([X, SHARES.round(), WEIGHT], {}),
    "hinge_embedding_loss": ([X, SIGNS.long()], {"margin": 0.5}),
    "margin_ranking_loss": ([X, Y, SIGNS], {"margin": 0.5}),
    "multi_margin_loss": ([X, CLASSES, WEIGHT], {"margin": 0.5, "p": 2}),
    "cosine_embedding_loss": ([X, Y, tensor([1, -1, -1, 1, -1], I64)], {"margin": -0.25}),
    "triplet_margin_loss": ([X, Y, Z], {"margin": 2.0, "p": 3.0, "swap": True}),
}


def _cast(inputs: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    return [x.to(dtype) if x.is_floating_point() else x for x in inputs]


def cases() -> Cases:
    others = cycle((("sum", F16), ("mean", F64), ("sum", BF16)))
    for (name, (inputs, args)), (reduction, dtype) in zip(LOSSES.items(), others, strict=False):
        first, second, *rest = inputs
        strided: list[Operand] = [tangled(first), sliced(second), *rest]
        yield case(name, "strided", *strided, grad=True, reduction="none", **args)
        plain = [x for x in inputs if x is not WEIGHT]
        yield case(name, "defaults", *plain, grad=name in ("nll_loss", "triplet_margin_loss"))
        yield case(name, "dtype", *_cast(inputs, dtype), reduction=reduction, **args)
        yield case(name, "empty", *(x[:0] for x in plain), reduction="none")
        yield error(name, "shape", "target", first, second[:3], *rest)

    special = tensor([NAN, INF, -INF, 1e30, 1.0])
    for name in ("l1_loss", "smooth_l1_loss", "huber_loss"):
        yield case(name, "special", special, tensor([1.0] * 5), reduction="none")
    yield case("l1_loss", "broadcast", X, Y[0], grad=True, reduction="sum")
    yield case("smooth_l1_loss", "zero_beta", X, Y, grad=True, beta=0.0)
    yield error("smooth_l1_loss", "argument", "negative_beta", X, Y, beta=-1.0)
    yield error("huber_loss", "argument", "zero_delta", X, Y, delta=0.0)
    yield error("huber_loss", "dtype", "integers", X.to(I32), Y.to(I32))
    yield case("kl_div", "logs", X, Y, grad=True, log_target=True, reduction="batchmean")
    yield case("kl_div", "zero_target", X[0], tensor([0.0, 1, 0, 0]), reduction="none")
    yield case("nll_loss", "images", rand([2, 3, 2, 2]), indices([2, 2, 2], 3), grad=True)
    yield case("nll_loss", "vector", X[0], tensor(2, I64), WEIGHT, grad=True, reduction="sum")
    yield case("nll_loss", "all_ignored", X, tensor([-100] * 5, I64))
    yield case("multi_margin_loss", "vector", X[0], tensor(2, I64), grad=True)
    for name in ("nll_loss", "multi_margin_loss"):
        yield error(name, "index", "class", X, tensor([0, 1, 4, 2, 3], I64))
    yield error("multi_margin_loss", "argument", "power", X, CLASSES, p=3)
    yield case("cosine_embedding_loss", "vector", X[0], Y[0], tensor(1, I64), grad=True)
    yield error("triplet_margin_loss", "argument", "margin", X, Y, Z, margin=0.0)
    yield from _alignments()


def _alignments() -> Cases:
    name, x = "ctc_loss", rand([7, 3, 4]).log_softmax(-1)
    targets = tensor([[1, 1, 2], [3, 2, 3], [2, 1, 1]], I64)
    ragged: Args = {"input_lengths": [7, 5, 6], "target_lengths": [3, 2, 0]}
    yield case(name, "ragged", transposed(x, 0, 1), sliced(targets), grad=True, **ragged)
    yield case(
        name,
        "joined",
        x,
        tensor([0, 2, 2, 1], I32),
        grad=True,
        input_lengths=[6, 2, 1],
        target_lengths=[3, 0, 1],
        blank=3,
        reduction="none",
    )
    # The repeated label needs a blank between, so three steps are too few.
    short: Args = {"input_lengths": [3, 3, 0], "target_lengths": [3, 3, 0], "reduction": "none"}
    yield case(name, "too_short", x, targets, **short)
    yield case(name, "zero_infinity", x, targets, grad=True, zero_infinity=True, **short)
    silent: Args = ragged | {"target_lengths": [0, 0, 0]}
    yield case(name, "no_labels", x, targets, grad=True, **silent)
    yield case(name, "masked_class", x.index_fill(2, tensor([3], I64), -INF), targets, **short)
    yield case(name, "dtype", x.to(F64), targets, reduction="sum", **ragged)
    long = rand([70, 1, 5]).log_softmax(-1)
    labels = indices([1, 20], 4) + 1
    yield case(name, "long", long, labels, grad=True, input_lengths=[70], target_lengths=[20])
    yield error(name, "argument", "input_length", x[:6], targets, **ragged)
    yield error(name, "argument", "target_length", x, targets[:, :2], **ragged)
    yield error(name, "argument", "blank", x, targets, blank=4, **ragged)
    yield error(name, "shape", "lengths", x[:, :2], targets[:2], **ragged)


def points() -> Points:
    gaps, zeros = tensor([0.0, 1, -1, 0.5, -4]), tensor([0.0] * 5)
    for name in ("l1_loss", "smooth_l1_loss", "huber_loss"):
        yield at(name, "kinks", gaps, zeros, second=name == "l1_loss", reduction="none")
    signs = tensor([-1.0, -1, 1, 1, -1])
    yield at("hinge_embedding_loss", "kinks", gaps, signs, reduction="none")
    yield at("margin_ranking_loss", "kinks", gaps, zeros, signs, reduction="none")
    yield at("soft_margin_loss", "zero", gaps * 20, signs, second=False, reduction="none")
    ends = at("binary_cross_entropy", "ends", tensor([0.0, 1, 0, 1]), tensor([0.0, 1, 1, 0.5]))
    # PyTorch's gradient of the target is infinite there, though its loss is not.
    yield replace(ends, second=False, constants=(1,))
