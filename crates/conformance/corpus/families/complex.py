"""Complex tensors, in their own ops and in those that real tensors have too."""

from dataclasses import replace

import torch

from .. import tolerance as tol
from ..case import BOOL, F16, F32, F64, I32, View
from ..data import (
    INF,
    NAN,
    Cases,
    Shape,
    case,
    error,
    indices,
    paired,
    rand,
    rand_complex,
    tensor,
)
from ..ops import OPS, family_of

#: A part is accurate relative to the whole number. Angles cost what WGSL's sine and arctangent do.
ANGULAR = tol.Accuracy(tol.Kind.COMPOSITE, 6e-4)
ALGEBRAIC = ["sqrt", "rsqrt", "reciprocal", "square", "abs", "neg"]
CIRCULAR = ["exp", "exp2", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sigmoid"]
INVERSE = ["log", "log2", "log10", "log1p", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
#: Points on each branch cut, from both sides, and far from the origin.
CUTS = [[x, y] for x in (-2.0, -0.5, 0.5, 2.0) for y in (0.0, -0.0)]
CUTS += [[y, x] for x, y in CUTS]
EXTREMES = [[1e30, 1e30], [-1e30, 1e25], [1e-30, -1e-30], [0.0, 0.0]]

op = family_of("complex")
op("real imag conj view_as_real", tol.MOVE)
op("complex", tol.MOVE)
op("adjoint", tol.MOVE)
op("polar angle", ANGULAR)
for name in ALGEBRAIC + CIRCULAR + INVERSE:
    op(f"complex_{name}", tol.COMPOSITE if name in ALGEBRAIC else ANGULAR, getattr(torch, name))
op("complex_sign", tol.COMPOSITE, torch.sgn)
for name in ("mul", "div", "pow", "prod", "cumprod", "norm", "var", "std"):
    accuracy = ANGULAR if name == "pow" else tol.COMPOSITE
    OPS[f"complex_{name}"] = replace(OPS[name], family="complex", accuracy=accuracy)


def turned(shape: Shape, dtype: torch.dtype = F32, seed: int = 0) -> View:
    """As `rand_complex`, through a transpose."""
    stored = rand_complex(tuple(reversed(shape)), dtype, seed)
    return View(stored.base, (*stored.steps, ("transpose", {"dim0": 0, "dim1": -1})))


def cases() -> Cases:
    yield from _parts()
    yield from _functions()
    yield from _arithmetic()
    yield from _reductions()
    yield from _movement()


def _parts() -> Cases:
    for name in ("real", "imag", "conj", "view_as_real", "angle", "adjoint"):
        yield case(name, "plain", rand_complex((3, 5)), grad=True)
        yield case(name, "view", turned((3, 4), F64), grad=True)
        yield case(name, "empty", rand_complex((0, 3)))
    for name in ("isnan", "isinf", "isfinite", "conj"):
        yield case(name, "complex", paired(tensor([[NAN, 0], [1, INF], [-INF, NAN], [1, -0.0]])))
    yield case("angle", "real", tensor([-2.0, -0.0, 0.0, 3.0]))
    for name in ("complex", "polar"):
        yield case(name, "broadcast", rand((3, 1), lo=0.1), rand((4,), seed=1), grad=True)
        yield case(name, "double", rand((5,), F64, lo=0.1), rand((5,), F64, seed=1), grad=True)
    yield error("view_as_real", "dtype", "real", rand((3,)))
    yield error("view_as_complex", "shape", "triples", rand((2, 3)))
    yield case("cast", "complex", paired(tensor([[1.5, 0], [0, 0], [0, 1]])), dtype=BOOL)


def _functions() -> Cases:
    for name in ALGEBRAIC + CIRCULAR + INVERSE + ["sign"]:
        z = paired(rand((3, 7, 2), lo=-1.4, hi=1.4))
        yield case(f"complex_{name}", "plain", z, grad=True)
    for name in ("sqrt", "exp", "tanh", "log1p", "asin"):
        yield case(f"complex_{name}", "view", turned((2, 3), F64), grad=True)
        yield case(f"complex_{name}", "empty", rand_complex((0,)))
    for name in ["sqrt", *INVERSE]:
        yield case(f"complex_{name}", "cuts", paired(tensor(CUTS)))
    for point in EXTREMES:
        for name in ("sqrt", "abs", "sign", "log"):
            yield case(f"complex_{name}", "extreme", paired(tensor([point])))
    yield case("complex_tanh", "saturated", paired(tensor([[100.0, 1.0], [-1e4, 2.0]])))
    for name in ("floor", "relu", "erf", "gelu"):
        yield error(name, "dtype", "complex", rand_complex((3,)))


def _arithmetic() -> Cases:
    for name in ("add", "sub", "complex_mul", "complex_div", "complex_pow"):
        z, w = (paired(rand((*shape, 2), lo=-1.4, hi=1.4)) for shape in ((3, 4), (4,)))
        yield case(name, "complex", z, w, grad=True)
        yield case(name, "real_right", z, rand((3, 1), seed=2), grad=True)
        yield case(name, "real_left", rand((3, 1), lo=0.2, seed=2), w, grad=True)
        yield case(name, "number", turned((3, 2), F64), 2.5, grad=True)
    yield case("complex_mul", "integer", rand_complex((5,)), rand((5,), I32))
    yield case("complex_mul", "half", rand_complex((5,)), rand((5,), F16))
    yield case("complex_mul", "wider", rand_complex((5,)), rand((5,), F64))
    large = paired(tensor([[3e30, 4e30]]))
    yield case("complex_div", "extreme", large, paired(tensor([[1e30, -2e30]])))
    for exponent in (0, 1, 3, -2, 0.5):
        yield case("complex_pow", "whole", rand_complex((5,)), exponent, grad=True)
    z, w = paired(tensor([[1, 2], [1, 3], [NAN, 0]])), paired(tensor([[1, 2], [1, 2], [NAN, 0]]))
    yield from (case(name, "complex", z, w) for name in ("eq", "ne"))
    yield from (error(name, "dtype", "complex", z, w) for name in ("lt", "maximum", "remainder"))
    yield case(
        "where",
        "complex",
        rand((3, 1), BOOL),
        turned((3, 3)),
        rand_complex((3,), seed=1),
        grad=True,
    )
    yield case("where", "complex_real", rand((3, 1), BOOL), z, rand((3,)))
    for left, right in (((3, 5), (5, 4)), ((2, 3, 4), (4,)), ((2,), (3, 2, 9)), ((2, 0), (0, 3))):
        yield case("matmul", "complex", rand_complex(left), rand_complex(right, seed=1), grad=True)
    yield case("matmul", "complex_view", turned((17, 9), F64), turned((9, 5), F64), grad=True)
    z, w = rand_complex((2, 3, 4)), rand_complex((5, 4), seed=1)
    yield case("linear", "complex", z, w, rand_complex((5,)), grad=True)
    yield case("einsum", "complex", z, w, equation="bik,jk->bji", grad=True)
    yield case("einsum", "complex", rand_complex((3, 3)), equation="ii->", grad=True)


def _reductions() -> Cases:
    for name in ("sum", "mean", "complex_prod", "complex_norm", "complex_var", "complex_std"):
        yield case(name, "complex", rand_complex((3, 5)), grad=True)
        yield case(name, "complex_view", turned((2, 3, 4)), dim=[1], keepdim=True, grad=True)
    for name in ("sum", "complex_prod"):
        yield case(name, "complex_empty", rand_complex((2, 0)), dim=[1])
    for name in ("cumsum", "complex_cumprod"):
        yield case(name, "complex", rand_complex((2, 5)), dim=-1, grad=True)
    for name in ("any", "all"):
        yield case(name, "complex", paired(tensor([[[0, 0], [0, 1]], [[2, 0], [0, 1]]])), dim=[1])
    for name in ("max", "argmin"):
        yield error(name, "dtype", "complex", rand_complex((3,)))


def _movement() -> Cases:
    z, w = turned((3, 4)), rand_complex((3, 4), seed=1)
    yield case("reshape", "complex", z, shape=[2, -1], grad=True)
    yield case("flatten", "complex", z, grad=True)
    yield case("unsqueeze", "complex", z, dim=-1, grad=True)
    yield case("squeeze", "complex", rand_complex((1, 3, 1)), grad=True)
    yield case("expand", "complex", rand_complex((3, 1)), shape=[2, 3, 4], grad=True)
    yield case("slice", "complex", z, dim=-1, start=1, step=2, grad=True)
    yield case("flip", "complex", z, dims=[-1, 0], grad=True)
    yield case("roll", "complex", z, shifts=[1], dims=[-1], grad=True)
    yield case("roll", "complex_flat", z, shifts=[5], grad=True)
    yield case("repeat", "complex", z, repeats=[2, 1, 2], grad=True)
    yield case("cat", "complex", z, rand((3, 2)), w, dim=-1, grad=True)
    yield case("stack", "complex", z, w, dim=-1, grad=True)
    yield case("split", "complex", z, size=3, dim=-1, grad=True)
    for mode in ("constant", "reflect", "replicate"):
        yield case("pad", "complex", z, pad=[2, 1], mode=mode, grad=True)
    yield case("pad", "complex_value", z, pad=[1, 0, 0, 1], value=2.0, grad=True)
    yield from (case(name, "complex", z, diagonal=1, grad=True) for name in ("tril", "triu"))
    yield case("index_select", "complex", z, indices((5,), 4), dim=-1, grad=True)
    yield case("gather", "complex", z, indices((3, 2), 4), dim=-1, grad=True)
    yield case("scatter", "complex", z, tensor([[2], [0], [3]], torch.int64), w, dim=1)
    yield case("scatter_add", "complex", z, indices((3, 4), 4), w, dim=-1, grad=True)
    yield case("index_add", "complex", z, indices((4,), 4), w, dim=-1, grad=True)
    yield case("slice_assign", "complex", z, rand_complex((3, 2)), dim=1, step=2)
    yield case("masked_fill", "complex", z, rand((3, 4), BOOL), value=2.0, grad=True)
    yield case("masked_select", "complex", z, rand((4,), BOOL), grad=True)
    yield case("nonzero", "complex", paired(tensor([[0, 0], [0, 1], [2, 0]])))
    yield error("sort", "dtype", "complex", z)
    yield error("softmax", "dtype", "complex", z, dim=0)
