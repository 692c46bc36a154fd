"""Activations, and the ops that rescale vectors and channels."""

import torch.nn.functional as F

from ... import tolerance as tol
from ...case import BF16, F16, F64, I32, Args
from ...data import INF, NAN, Cases, case, error, rand, sliced, tangled, tensor, transposed
from ...ops import family_of
from ..singular import STEEP, Points, at, each

op = family_of("layers")
op("elu celu", tol.EXP, alpha=1.0)
op("selu softsign", tol.EXP)
op("mish", tol.GELU)
op("log_sigmoid", tol.EXP_DIFFERENCE, F.logsigmoid)
op("relu6", tol.SELECT)
op("hardtanh", tol.SELECT, min_val=-1.0, max_val=1.0)
op("hardsigmoid hardswish", tol.LOG)
op("hardshrink", tol.SELECT, lambd=0.5)
op("softshrink", tol.LOG, lambd=0.5)
op("tanhshrink", tol.TANH)
op("threshold", tol.SELECT, None, "threshold value")
op("prelu", tol.ARITHMETIC)
op("glu softmin", tol.EXP, dim=-1)
op("normalize", tol.POWER_SUM, p=2.0, dim=[1], eps=1e-12)
op("cosine_similarity", tol.COMPOSITE, dim=1, eps=1e-8)
op("pairwise_distance", tol.POWER_SUM, p=2.0, eps=1e-6)
op(
    "instance_norm",
    tol.COMPOSITE,
    lambda x, weight, bias, eps: F.instance_norm(x, weight=weight, bias=bias, eps=eps),
    slots=3,
    eps=1e-5,
)

ELEMENTWISE: dict[str, Args] = {
    "elu": {"alpha": 0.7},
    "selu": {},
    "celu": {"alpha": 2.0},
    "relu6": {},
    "hardtanh": {"min_val": -0.5, "max_val": 3.0},
    "hardsigmoid": {},
    "hardswish": {},
    "mish": {},
    "softsign": {},
    "log_sigmoid": {},
    "hardshrink": {},
    "softshrink": {},
    "tanhshrink": {},
    "threshold": {"threshold": 0.5, "value": -7.0},
}
KINKS = [0.0, 0.5, -0.5, 3.0, -3.0, 6.0, 1.0, -1.0, 1e-10]


def cases() -> Cases:
    for i, (name, args) in enumerate(ELEMENTWISE.items()):
        x = rand([3, 7], lo=-7, hi=7)
        yield case(name, "strided", tangled(x), grad=True, **args)
        yield case(name, "dtype", x.to((F16, BF16, F64)[i % 3]), **args)
        yield case(name, "special", tensor([NAN, INF, -INF, 1e30, -1e30, -0.0]), **args)
        yield case(name, "empty", x[:0], **args)
    whole = rand([9], I32, -8, 8)
    yield from (case(name, "integers", whole) for name in ("relu6", "softsign", "tanhshrink"))
    yield case("threshold", "integers", whole, threshold=2, value=-1)
    yield from (error(name, "dtype", "integers", whole) for name in ("elu", "mish", "hardswish"))
    yield error("celu", "argument", "zero_alpha", rand([3]), alpha=0.0)
    yield error("hardtanh", "argument", "crossed", rand([3]), min_val=1.0, max_val=0.0)
    yield error("softshrink", "argument", "negative", rand([3]), lambd=-1.0)
    yield from _along_axes()
    yield from _vectors()


def _along_axes() -> Cases:
    x = rand([2, 4, 3])
    yield case("prelu", "channels", transposed(x), sliced(rand([4], seed=1)), grad=True)
    yield case("prelu", "shared", x[0, 0], rand([1], seed=1), grad=True)
    yield case("prelu", "scalars", tensor(-2.0, F16), tensor(0.25, F16))
    yield case("prelu", "empty", x[:0], rand([4]))
    yield error("prelu", "shape", "channels", x, rand([3]))
    yield error("prelu", "dtype", "mixed", x, rand([4], F16))
    for name in ("glu", "softmin"):
        yield case(name, "strided", tangled(x), grad=True, dim=1)
        yield case(name, "special", tensor([[1, INF, -2, -INF], [NAN, 1, 2, 200]], BF16))
        yield case(name, "empty", x[:0], dim=1)
        yield error(name, "axis", "range", x, dim=3)
    yield error("glu", "shape", "odd", x)

    name, weight, bias = "instance_norm", rand([4], seed=1), rand([4], seed=2)
    yield case(name, "affine", tangled(x), weight, bias, grad=True)
    yield case(name, "plain", rand([2, 2, 2, 3, 2]), grad=True, eps=0.1)
    yield case(name, "wide_values", rand([1, 2, 3, 3], F16, -800, 800))
    yield case(name, "empty", x[:0])
    yield error(name, "shape", "rank", x[0])
    yield error(name, "shape", "weight", x, rand([3]))


def _vectors() -> Cases:
    x, y = rand([2, 4, 3]), rand([2, 4, 3], seed=1)
    yield case("normalize", "strided", tangled(x), grad=True)
    yield case("normalize", "axes", x, grad=True, p=1.0, dim=[0, -1])
    yield case("normalize", "floor", x, grad=True, p=INF, dim=[2], eps=2.0)
    yield case("normalize", "wide_values", rand([2, 9], F16, -900, 900))
    yield case("normalize", "empty", x[:, :0])
    yield error("normalize", "axis", "range", x, dim=[3])
    yield error("normalize", "dtype", "integers", x.to(I32))

    name = "cosine_similarity"
    yield case(name, "strided", tangled(x), y, grad=True)
    yield case(name, "all_pairs", x[0].unsqueeze(1), y[1], grad=True, dim=-1)
    yield case(name, "spread_axis", x, y[:, :1], grad=True)
    yield case(name, "special", tensor([[0, 0], [NAN, 1], [3, 4]], BF16), tensor([[1, 2]], BF16))
    yield case(name, "empty", x[:0], y[:0])
    yield error(name, "shape", "broadcast", x, y[:, :3])
    yield error(name, "axis", "range", x, y, dim=3)

    name = "pairwise_distance"
    yield case(name, "strided", tangled(x), y[0], grad=True)
    yield case(name, "power", x.to(F64), y.to(F64), p=3.0, eps=0.5)
    yield case(name, "empty", x[:0], y[:0])
    yield error(name, "shape", "broadcast", x, y[..., :2])


def points() -> Points:
    for name, args in ELEMENTWISE.items():
        # PyTorch has no second derivative of `hardsigmoid`, whose kinks `hardswish` shares.
        if name != "hardsigmoid":
            yield each(name, "kinks", KINKS + STEEP, **args)
    # At zero, PyTorch's second derivatives of `prelu` take the other side than its first ones.
    slopes = tensor([0.5, 0, -2])
    yield at("prelu", "zero", tensor([[0.0, -1, 2], [1, 0, -3]]), slopes, second=False)
    yield at("prelu", "sides", tensor([[1e-10, -1, 2], [1, -1e-10, -3]]), slopes)
    yield at("normalize", "zero", tensor([[0.0, 0], [3, 4]]), second=False, eps=0.5)
