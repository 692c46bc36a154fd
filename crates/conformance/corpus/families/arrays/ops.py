"""The PyTorch functions that define this family's ops."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ... import tolerance as tol
from ...case import I64
from ...data import tensor
from ...ops import AXES, _with_scalars, family_of

warnings.filterwarnings("ignore", message=r"torch.searchsorted\(\): |index_reduce\(\) is in beta")

#: Sums of a few logarithms, which cancel near the function's zeros.
GAMMA = tol.Accuracy(tol.Kind.POINTWISE, 1e-5, 1e-5)
#: An integer, `[start, end, step]`, or "tensor" for the next input.
Index = list[int | list[int | None] | str]
ALL: list[int | None] = [0, None, 1]
BY = "tensor"


def _key(index: Index, tensors: tuple[Tensor, ...]) -> tuple[Any, ...]:
    given = iter(tensors)
    return tuple(next(given) if x == BY else slice(*x) if isinstance(x, list) else x for x in index)


def _put(x: Tensor, values: Any, *tensors: Tensor, index: Index, accumulate: bool) -> Tensor:
    key, y = _key(index, tensors), x.clone()
    if not accumulate:
        y[key] = values
        return y
    places = torch.arange(x.numel()).reshape(x.shape)[key]
    return y.flatten().index_put((places,), values, accumulate=True).reshape(x.shape)


def _unique(x: Tensor, dim: int | None) -> list[Tensor]:
    return _with_firsts(*torch.unique(x, return_inverse=True, return_counts=True, dim=dim))


def _with_firsts(values: Tensor, inverse: Tensor, counts: Tensor) -> list[Tensor]:
    groups = inverse.flatten().tolist()
    firsts = tensor([groups.index(group) for group in range(len(counts))], I64)
    return [values, firsts, inverse, counts]


def _median(fn: Any) -> Any:
    return lambda x, dim, keepdim: fn(x) if dim is None else fn(x, dim, keepdim).values


def _trapezoid(y: Tensor, spacing: Tensor | float, dim: int) -> Tensor:
    if isinstance(spacing, Tensor):
        return torch.trapezoid(y, spacing, dim=dim)
    return torch.trapezoid(y, dx=spacing, dim=dim)


def _stable_kthvalue(x: Tensor, k: int, dim: int) -> list[Tensor]:
    """PyTorch leaves open which of equal elements it names."""
    x.kthvalue(k, dim)
    return [y.select(dim, k - 1) for y in x.sort(dim=dim, stable=True)]


op = family_of("unary")
op("asinh acosh atanh", tol.EXP)
op("log10 logit", tol.LOG)
op("erfc erfinv", tol.EXP)
op("lgamma digamma", GAMMA)
op("sinc", tol.SIN)
op("square deg2rad rad2deg", tol.ARITHMETIC)
op("frac", tol.SELECT)
op("positive signbit isposinf isneginf", tol.MOVE)
op("nan_to_num", tol.MOVE, nan=0.0, posinf=None, neginf=None)

op = family_of("binary")
op("hypot", tol.DIVISION, _with_scalars(torch.hypot))
op("logaddexp", tol.LOG_SUM_EXP, _with_scalars(torch.logaddexp))
op("xlogy", replace(tol.LOG, atol=3e-6))
op("copysign", tol.MOVE)
op("nextafter", tol.MOVE, _with_scalars(torch.nextafter))
op("fmod", tol.SELECT)
op("trunc_divide", tol.SELECT, lambda a, b: torch.div(a, b, rounding_mode="trunc"))
op("fmax", tol.SELECT, _with_scalars(torch.fmax))
op("fmin", tol.SELECT, _with_scalars(torch.fmin))
op("clamp_between", tol.SELECT, torch.clamp, slots=3)
op("lerp", replace(tol.ARITHMETIC, kind=tol.Kind.SUM))
op("isclose", tol.MOVE, rtol=1e-5, atol=1e-8, equal_nan=False)

op = family_of("arrays")
op("bitcast", tol.MOVE, lambda x, to: x.contiguous().view(to), "to")
op("movedim", tol.MOVE, None, "source destination")
op("unflatten", tol.MOVE, None, "dim sizes")
op("unbind", tol.MOVE, dim=0)
op("tensor_split", tol.MOVE, None, "sections", dim=0)
op("broadcast_tensors", tol.MOVE)
op("meshgrid", tol.MOVE, indexing="ij")
op("hstack", tol.MOVE, lambda *xs: torch.hstack(xs))
op("vstack", tol.MOVE, lambda *xs: torch.vstack(xs))
op("tile", tol.MOVE, None, "dims")
op("repeat_interleave", tol.MOVE, None, "dim")
op("rot90", tol.MOVE, k=1, dims=[0, 1])
op("diff", tol.SUM, n=1, dim=-1)
op("circular_pad", tol.MOVE, lambda x, pad: torch.nn.functional.pad(x, pad, "circular"), "pad")
op("index", tol.MOVE, lambda x, *tensors, index: x[_key(index, tensors)], "index")
op("index_put", tol.SUM, _put, "index", accumulate=False)
op("take masked_scatter", tol.MOVE)
op("take_along_dim", tol.MOVE, None, "dim")
op("index_copy", tol.MOVE, lambda x, index, src, dim: x.index_copy(dim, index, src), "dim")
op(
    "index_fill",
    tol.MOVE,
    lambda x, index, dim, value: x.index_fill(dim, index, value),
    "dim value",
)
op("searchsorted bucketize", tol.MOVE, right=False)
op("isin", tol.MOVE)
op("unique", tol.MOVE, _unique, dim=None)
op("unique_consecutive", tol.MOVE, lambda x: _with_firsts(*x.unique_consecutive(True, True)))
op("median", tol.MOVE, _median(torch.median), **AXES)
op("nanmedian", tol.MOVE, _median(torch.nanmedian), **AXES)
op("quantile nanquantile", tol.SUM, **AXES, interpolation="linear")
op("kthvalue", tol.MOVE, _stable_kthvalue, "k", dim=-1)
op("mode", tol.MOVE, dim=-1)
op("cummax cummin", tol.MOVE, None, "dim")
op("nansum nanmean", tol.SUM, **AXES)
op("count_nonzero", tol.MOVE, dim=None)
op("bincount", tol.SUM, slots=2, constants=(1,), minlength=0)
op("cov corrcoef", tol.COMPOSITE)
op("trapezoid", tol.SUM, _trapezoid, dim=-1)
op("logcumsumexp", tol.LOG_SUM_EXP, None, "dim")
op("logspace", tol.POW, None, "start end steps", base=10.0, dtype=torch.float32)
op("histc", tol.MOVE, None, "bins", min=0.0, max=0.0)
op(
    "scatter_reduce",
    tol.COMPOSITE,
    lambda x, index, src, dim, **args: x.scatter_reduce(dim, index, src, **args),
    "dim reduce",
    include_self=True,
)
op(
    "index_reduce",
    tol.COMPOSITE,
    lambda x, index, src, dim, **args: x.index_reduce(dim, index, src, **args),
    "dim reduce",
    include_self=True,
)
