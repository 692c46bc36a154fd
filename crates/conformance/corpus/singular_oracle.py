"""Asks PyTorch for values and two orders of derivatives at kinks, poles and infinities.

`oracle.py` refuses such points, since it nudges the inputs to find a tolerance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from . import tolerance as tol
from .case import F32, F64, HALVES, Case, Expected, Second, Solution, Tolerance, View
from .ops import OPS
from .oracle import cotangent, run
from .tolerance import Accuracy, Kind

#: Stands for infinity in a limit. Its square is finite in f64, and it is infinite in f32.
FAR = 1e100

Tensors = list[Tensor | None]


@dataclass(frozen=True)
class Point:
    """A case, and how to read PyTorch's answer to it."""

    case: Case
    #: What replaces PyTorch's NaN: its answer at ±FAR, or in a derivative, zero.
    nan: Literal["limit", "zero"] | None = None
    #: Whether the last entry of the output's first axis gets a cotangent of zero.
    mutes_last: bool = False
    #: Whether even the tiniest gradient must be right, relative to itself.
    relative: bool = False
    second: bool = True
    #: Inputs that take no gradient, besides those of the op.
    constants: tuple[int, ...] = ()


@dataclass(frozen=True)
class _Answer:
    outputs: Tensors
    first: Tensors
    second: Tensors


def solve(point: Point) -> Solution:
    op, case = OPS[point.case.op], point.case
    padding = (None,) * (op.slots - len(case.inputs))
    case = replace(case, inputs=case.inputs + padding, args=op.bind(case.args), grad=True)
    values = [x.base if isinstance(x, View) else x for x in case.inputs]
    natives = run(case, values, case.args)
    cotangents = [cotangent(y, i) for i, y in enumerate(natives)]
    if point.mutes_last and cotangents[0] is not None:
        cotangents[0][-1] = 0
    constants = op.constants + point.constants
    directions = [
        cotangent(x, -1 - i) if isinstance(x, Tensor) and i not in constants else None
        for i, x in enumerate(values)
    ]

    def answer(inputs: Sequence[Any], dtype: torch.dtype) -> _Answer:
        return _differentiate(case, inputs, cotangents, directions, dtype)

    exact, single = answer(values, F64), answer(values, F32)
    want = exact
    if point.nan == "limit":
        want = _mended(exact, answer([_finite(x) for x in values], F64))
    elif point.nan == "zero":
        want = replace(exact, first=_zeroed(exact.first), second=_zeroed(exact.second))

    dtype = natives[0].dtype
    value = _pointwise(op.accuracy)
    slope = replace(tol.gradient_accuracy(op.accuracy, 1.5), kind=Kind.POINTWISE)
    curvature = replace(slope, rtol=2 * slope.rtol, atol=2 * slope.atol)
    if point.relative:
        slope = replace(slope, atol=0.0)
    outputs = [
        Expected(native, Tolerance(0.0, 0.0) if op.accuracy.kind is Kind.SELECT else None)
        if y is None or op.accuracy.kind in (Kind.MOVE, Kind.SELECT)
        else _expected(y, dtype, value, 1)
        for y, native in zip(want.outputs, natives, strict=True)
    ]
    grads = [
        None if g is None else _first(_expected(g, dtype, slope, 4), wide, narrow)
        for g, wide, narrow in zip(want.first, exact.first, single.first, strict=True)
    ]
    solution = Solution(case, outputs, cotangents, grads)
    if not point.second or dtype in HALVES:
        return solution
    second = [
        None if h is None else _second(_expected(h, dtype, curvature, 4), wide, narrow)
        for h, wide, narrow in zip(want.second, exact.second, single.second, strict=True)
    ]
    return replace(solution, second=Second(directions, second))


def _differentiate(
    case: Case, values: Sequence[Any], cotangents: Tensors, directions: Tensors, dtype: torch.dtype
) -> _Answer:
    def converted(x: Any, is_leaf: bool) -> Any:
        is_float = isinstance(x, Tensor) and x.is_floating_point()
        return x.detach().to(dtype).requires_grad_(is_leaf) if is_float else x

    inputs = [converted(x, d is not None) for x, d in zip(values, directions, strict=True)]
    leaves = [None if d is None else x for x, d in zip(inputs, directions, strict=True)]
    seeds = [converted(c, True) for c in cotangents]
    outputs: Tensors = [y if y.is_floating_point() else None for y in run(case, inputs, case.args)]
    first = _gradients(outputs, seeds, leaves)
    second = _gradients(first, [converted(d, False) for d in directions], leaves + seeds)
    return _Answer(outputs, first, second)


def _gradients(outputs: Tensors, seeds: Tensors, leaves: Tensors) -> Tensors:
    """Zeros stand for the gradient of a leaf that nothing depends on."""
    pairs = zip(outputs, seeds, strict=True)
    live = [(y, s) for y, s in pairs if y is not None and s is not None and y.requires_grad]

    def gradient(leaf: Tensor) -> Tensor:
        if not live:
            return torch.zeros_like(leaf)
        ys, seeds = zip(*live, strict=True)
        (g,) = torch.autograd.grad(ys, leaf, seeds, create_graph=True, materialize_grads=True)
        return g + torch.zeros_like(leaf)  # PyTorch's lazy zeros have no storage

    return [None if leaf is None else gradient(leaf) for leaf in leaves]


def _finite(x: Any) -> Any:
    return x.to(F64).clamp(-FAR, FAR) if isinstance(x, Tensor) and x.is_floating_point() else x


def _mended(answer: _Answer, limit: _Answer) -> _Answer:
    def mend(own: Tensors, others: Tensors) -> Tensors:
        pairs = zip(own, others, strict=True)
        return [x if x is None or y is None else torch.where(x.isnan(), y, x) for x, y in pairs]

    return _Answer(
        mend(answer.outputs, limit.outputs),
        mend(answer.first, limit.first),
        mend(answer.second, limit.second),
    )


def _zeroed(tensors: Tensors) -> Tensors:
    return [None if x is None else x.masked_fill(x.isnan(), 0.0) for x in tensors]


def _pointwise(accuracy: Accuracy) -> Accuracy:
    """Each element answers for itself, so that a huge one cannot excuse its neighbours."""
    cancels = accuracy.kind is not Kind.POINTWISE
    return Accuracy(Kind.POINTWISE, accuracy.rtol, accuracy.atol + 1e-6 * cancels)


def _expected(want: Tensor, dtype: torch.dtype, accuracy: Accuracy, ulps: int) -> Expected:
    want = want.detach()
    return Expected(want.to(dtype), tol.tolerance(accuracy, want, dtype, None, ulps))


def _first(expected: Expected, wide: Tensor | None, narrow: Tensor | None) -> Expected:
    """Leaves a gradient open where a zero meets a slope that overflows in f32 alone."""
    assert wide is not None and narrow is not None
    return _opened(expected, (wide == 0) & narrow.isnan())


def _second(expected: Expected, wide: Tensor | None, narrow: Tensor | None) -> Expected:
    """Leaves a second derivative open where PyTorch gives no number, or its f32 misses its f64."""
    assert wide is not None and narrow is not None
    misses = ~tol.agrees(narrow.detach(), replace(expected, tensor=wide.detach().to(F32)))
    return _opened(expected, misses | (wide.isnan() & ~expected.tensor.isfinite()))


def _opened(expected: Expected, is_open: Tensor) -> Expected:
    return replace(expected, open=tuple(is_open.flatten().nonzero().flatten().tolist()))
