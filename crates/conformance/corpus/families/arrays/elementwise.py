"""Functions of one to three operands, and of their bits."""

from itertools import product

import torch
from torch import Tensor

from ...case import BF16, BOOL, F16, F32, F64, I8, I32, I64, U8, U32
from ...data import INF, NAN, Cases, case, error, expanded, offset, rand, tangled, tensor, wide
from ..singular import EDGES, HUGE, INFINITIES, TINY, Points, each

#: Where each function is smooth.
DOMAINS = {
    "asinh": (-30, 30),
    "acosh": (1.05, 30),
    "atanh": (-0.98, 0.98),
    "log10": (0.01, 500),
    "logit": (0.02, 0.98),
    "sinc": (-3, 3),
    "erfc": (-2, 6),
    "erfinv": (-0.99, 0.99),
    "lgamma": (0.05, 14),
    "digamma": (0.05, 14),
}
SPECIAL = [0.0, -0.0, 1.0, -2.5, INF, -INF, NAN]
EXTREMES = EDGES + INFINITIES + TINY + HUGE


def _mixes(values: list[float], dtype: torch.dtype = F32) -> list[Tensor]:
    return [tensor(side, dtype) for side in zip(*product(values, repeat=2), strict=True)]


def cases() -> Cases:
    for part in (_one, _two, _three, _bits):
        yield from part()


def _one() -> Cases:
    for op, (lo, hi) in DOMAINS.items():
        yield case(op, "view", tangled(rand((5, 7), F32, lo, hi)), grad=True)
        yield case(op, "dtype", rand((35,), F64, lo, hi))
    for op in ("square", "frac", "deg2rad", "rad2deg", "positive"):
        yield case(op, "view", tangled(rand((3, 4))), grad=True)
    yield case("asinh", "dtype", rand((9,), F16), grad=True)
    yield case("atanh", "dtype", rand((9,), BF16, -0.9, 0.9))
    yield case("acosh", "empty", rand((0, 3)), grad=True)
    yield case("log10", "dtype", tensor([0, 1, 7, 1000], I32))
    yield case("log10", "powers", tensor([10.0**n for n in range(-37, 39)]).double().float())
    yield case("erfinv", "tails", tensor([0.9999, -0.999999, 1 - 2**-24, 0.04, 0.06, 1, -1, 2, 0]))
    yield case("erfc", "special", tensor([*SPECIAL, 8.5, 50, 1e30]))
    for op in ("lgamma", "digamma"):
        yield case(op, "negative", tensor([-0.3, -1.5, -2.8, -7.25, -100.5]), grad=True)
        yield case(op, "special", tensor([*SPECIAL, -1, -6, 2, 1e-20, 1e10, 1e30]))
    for dtype in (BOOL, I8, U32):
        yield case("square", "dtype", wide((6,), dtype))
    for op in ("isposinf", "isneginf", "nan_to_num", "frac"):
        yield case(op, "special", tensor(SPECIAL))
    yield case("nan_to_num", "special", tensor(SPECIAL, F16))
    yield case("nan_to_num", "given", tensor(SPECIAL), nan=2.0, posinf=3.0, neginf=-4.0, grad=True)
    yield case("nan_to_num", "dtype", wide((4,), I64))
    yield error("positive", "dtype", "bool", rand((2,), BOOL))
    yield error("frac", "dtype", "integers", rand((2,), I32))


def _two() -> Cases:
    a, b = rand((3, 1, 4)), rand((5, 4), seed=1)
    for op in ("hypot", "logaddexp", "copysign", "fmod", "fmax", "fmin"):
        yield case(op, "broadcast", a, tangled(b), grad=True)
        yield case(op, "special", *_mixes(SPECIAL if op != "copysign" else [*SPECIAL, -NAN]))
    for op in ("hypot", "logaddexp", "fmod"):
        yield case(op, "dtype", rand((9,), F64), rand((9,), F64, seed=1))
    yield case("hypot", "extremes", *_mixes([1e-300, -3e-200, 1.0, 4e200, 1e300], F64))
    yield case("hypot", "scalar", rand((9,), F16, -6e4, 6e4), 3.0)
    yield case("logaddexp", "empty", rand((0, 1)), rand((3,)), grad=True)
    yield case("copysign", "scalar", rand((5,), I32), -0.0)
    yield case("copysign", "dtype", rand((7,), BF16), tensor(SPECIAL, BF16))
    yield case("xlogy", "broadcast", a, b.abs(), grad=True)
    yield case("xlogy", "special", *_mixes(SPECIAL))
    yield case("trunc_divide", "broadcast", a * 5, b, grad=True)
    yield case("fmod", "large", tensor([1e10, -1e20, 6.0, -6.0]), 3.0)
    for op in ("fmod", "trunc_divide"):
        for dtype in (I8, I64):
            ends = [torch.iinfo(dtype).min, torch.iinfo(dtype).max]
            yield case(op, "signs", *_mixes([*ends, 7, -7, 2, -2, 14], dtype))
        yield error(op, "dtype", "bool", rand((2,), BOOL), rand((2,), BOOL))
    yield case("fmod", "scalar", wide((9,), U8), 7)
    yield case("fmax", "dtype", rand((6,), I32), rand((6,), I64, seed=1))
    yield error("hypot", "shape", "broadcast", rand((2,)), rand((3,)))

    near = tensor([1.0, 1.000005, 1.0001, 0.0, 5e-9, INF, -INF, NAN])
    yield case("isclose", "special", near, near[:, None])
    yield case("isclose", "loose", near, near[:, None], rtol=1e-3, atol=0.0, equal_nan=True)
    yield case("isclose", "dtype", rand((12,), U8, 0, 5), rand((12,), U8, 0, 5, 1), atol=1.0)
    yield error("isclose", "argument", "tolerance", near, near, rtol=-1.0)


def _three() -> Cases:
    a, b, c = rand((3, 4)), rand((4,), seed=1), rand((3, 1), seed=2)
    yield case("lerp", "broadcast", tangled(a), b, c, grad=True)
    yield case("lerp", "scalar", rand((6,), F16), rand((6,), F16, seed=1), 0.3)
    yield case("lerp", "ends", tensor([1e8, 0.1]), tensor([0.1, 1e8]), tensor([1, 0]), exact=True)
    yield case("clamp_between", "broadcast", tangled(a), b, c, grad=True)
    yield case("clamp_between", "below", a, b, None, grad=True)
    yield case("clamp_between", "special", *_mixes(SPECIAL), tensor(2.0))
    yield case("clamp_between", "dtype", rand((6,), I32), None, rand((6,), seed=1))
    yield error("clamp_between", "shape", "broadcast", a, rand((5,)))


def _bits() -> Cases:
    for dtype in (F16, BF16, F32, F64):
        limits = torch.finfo(dtype)
        yield case("signbit", "special", offset(tensor([*SPECIAL, -NAN], dtype)))
        points = [*SPECIAL, limits.max, limits.tiny, -limits.tiny]
        yield case("nextafter", "special", *_mixes(points, dtype))
    yield case("signbit", "view", expanded(rand((3, 1)), (3, 4)))
    yield case("signbit", "dtype", rand((5,), I8))
    yield case("nextafter", "scalar", tangled(rand((3, 4))), 0.0)

    pairs = [(F32, I32), (I32, F32), (F16, BF16), (F64, I64), (U8, I8), (BOOL, U8), (F32, U8)]
    for source, to in [*pairs, (I64, I32), (U8, I32), (F16, F32), (I32, I64), (F64, U8)]:
        x = rand((3, 8), source, 0, 100)
        yield case("bitcast", "view", tangled(x), to=to)
    yield case("bitcast", "offset", offset(wide((3, 4), U8)), to=I32)
    yield case("bitcast", "offset", offset(tensor([[1.5, -2], [0.25, 8]])), to=BF16)
    yield case("bitcast", "scalar", tensor(-2.0), to=I32)
    yield case("bitcast", "empty", rand((0, 2)), to=U8)
    yield error("bitcast", "shape", "remainder", wide((2, 6), U8), to=F32)
    yield error("bitcast", "shape", "scalar", tensor(1.0), to=U8)


def points() -> Points:
    yield each("asinh", "extremes", EXTREMES, relative=True)
    yield each("acosh", "edges", [*EXTREMES, 1.0001, 2.0])
    yield each("atanh", "edges", [*EDGES, *INFINITIES, *TINY, 0.9999, 2.0])
    yield each("log10", "poles", [*EDGES, *INFINITIES, 1e-10, 1e30], relative=True)
    yield each("logit", "edges", [*EDGES, 1e-10, 0.9999])
    yield each("sinc", "zero", [0.0, -0.0, 1e-3, 0.029, 0.031, 1.0, NAN])
    yield each("erfinv", "edges", [0.0, 1e-20, 0.5, -0.9], relative=True)
    yield each("lgamma", "zeros", [1.0, 2.0, 0.5, 4.0, 30.0, -0.5])
    yield each("hypot", "extremes", [0.0, 3e-30, -4.0, 1e30], [0.0, 4e-30, 3.0, -1e30], nan="zero")
    yield each("logaddexp", "ties", [0.0, 1.0, 200.0, -INF], [1.0, -200.0, -INF], nan="zero")
    yield each("xlogy", "zeros", [0.0, 2.0], [1.0, 0.5])
    yield each("copysign", "zeros", [0.0, -0.0, -2.0], [0.0, -0.0, 3.0])
    yield each("nextafter", "ties", [1.0, -2.0], [1.0, 0.0])
    yield each("fmax", "ties", [1.0, 2.0, NAN], [1.0, NAN])
    yield each("fmod", "multiples", [0.0, 6.0, -7.0], [3.0, -2.0, INF])
    yield each("clamp_between", "bounds", [-1.0, 0.0, 1.0, 2.0], [0.0], [1.0])
