"""Searches, distinct values, order statistics, counts and scatters that reduce."""

from ...case import BF16, BOOL, F16, F32, F64, I8, I32, I64, U8, Args
from ...data import (
    INF,
    NAN,
    Cases,
    case,
    distinct,
    error,
    indices,
    rand,
    sliced,
    tangled,
    tensor,
    wide,
)
from ..singular import Points, at

GAPS = tensor([[3, NAN, 1, NAN, 2], [NAN] * 5, [5, -INF, 4, INF, 0]])


def cases() -> Cases:
    for part in (_search, _unique, _ranks, _quantiles, _counts, _series, _scatters):
        yield from part()


def _search() -> Cases:
    op, rows = "searchsorted", rand((2, 3, 11), I32, 0, 6).sort().values
    edges = tensor([-INF, -1, 0, 0, 2.5, INF])
    for right in (False, True):
        yield case(op, "rows", tangled(rows), rand((2, 3, 4), I32, -1, 7), right=right)
        yield case(op, "special", edges, tensor([[-INF, -0.0, 2.5], [3, INF, NAN]]), right=right)
        yield case("bucketize", "view", tangled(rand((3, 4), I64)), edges, right=right)
    yield case(op, "dtype", wide((33,), I64).sort().values, wide((9,), I64, seed=1))
    yield case(op, "dtype", rand((8,), F16).sort().values, rand((9,), F16, seed=1))
    yield case(op, "number", tensor([1, 2, 3], I32), 2.5)
    yield case(op, "no_elements", rand((0,)), rand((3,)))
    yield case(op, "no_values", edges, rand((0, 2)))
    yield error(op, "shape", "rows", rows, rand((3, 3, 4), I32))
    yield error(op, "shape", "scalar", tensor(1.0), rand((2,)))
    yield error("bucketize", "shape", "matrix", rand((2,)), rand((2, 2)))
    yield case("isin", "view", tangled(rand((4, 5), I64, -9, 9)), rand((2, 4), I32, -9, 9))
    yield case("isin", "special", tensor([NAN, -0.0, INF, 1]), tensor([0.0, NAN, INF]))
    yield case("isin", "number", rand((6,), U8, 0, 3), 2)
    yield case("isin", "no_candidates", rand((3,)), rand((0,)))


def _unique() -> Cases:
    yield case("unique", "view", tangled(rand((4, 6), I32)))
    yield case("unique", "special", tensor([2, INF, -1, NAN, 2, -INF, INF]))
    for dtype in (BOOL, U8, I64):
        yield case("unique", "dtype", wide((5,), dtype).repeat(3))
    yield case("unique", "long", rand((700,), F16, 0, 50).round())
    yield case("unique", "scalar", tensor(3.0))
    yield case("unique", "empty", rand((0, 2)))
    yield case("unique", "rows", rand((20, 3), I32, 0, 1), dim=0)
    yield case("unique", "slices", tangled(rand((2, 12, 2), I32, 0, 1).float()), dim=-2)
    yield error("unique", "axis", "range", rand((2, 2)), dim=2)
    yield case("unique_consecutive", "view", tangled(rand((3, 7), I32, 0, 1)))
    yield case("unique_consecutive", "special", tensor([1, 1, NAN, NAN, INF, INF, 1]))


def _ranks() -> Cases:
    x = tangled(distinct((3, 6, 5)))
    yield case("median", "even", x, dim=1, keepdim=True, grad=True)
    yield case("median", "all", x, grad=True)
    for op in ("median", "nanmedian"):
        yield case(op, "special", GAPS, dim=1)
        yield case(op, "scalar", tensor(2.0), dim=0)
        yield error(op, "shape", "empty", rand((2, 0)), dim=1)
    yield case("nanmedian", "all", GAPS[0], grad=True)
    yield case("median", "dtype", wide((2, 9), I64), dim=-1)
    yield case("median", "long", rand((601,), BF16))
    yield case("median", "no_rows", rand((0, 3)), dim=1)
    yield case("kthvalue", "view", x, k=2, dim=0, grad=True)
    yield case("kthvalue", "special", GAPS, k=4)
    yield case("kthvalue", "ties", rand((3, 9), U8, 0, 2), k=5)
    for k in (0, 6):
        yield error("kthvalue", "argument", "k", x, k=k)
    yield case("mode", "view", tangled(rand((9, 4), I32, 0, 2).float()), dim=0)
    yield case("mode", "dtype", tensor([[4, 4, 4], [3, 1, 2], [7, 0, 7]], I8))
    yield error("mode", "shape", "empty", rand((0,)))
    for op in ("cummax", "cummin"):
        yield case(op, "view", x, dim=1, grad=True)
        yield case(op, "special", GAPS, dim=1)
        yield case(op, "ties", rand((600,), I32, -40, 40), dim=0)
    for dtype in (BOOL, I8, I64, F16, F64):
        yield case("cummax" if dtype != I64 else "cummin", "dtype", wide((7, 3), dtype), dim=0)
    yield case("cummax", "scalar", tensor(2.0), dim=-1)
    yield case("cummax", "empty", rand((2, 0)), dim=1)
    yield error("cummin", "axis", "range", x, dim=3)


def _quantiles() -> Cases:
    op, x, shares = "quantile", tangled(distinct((3, 6))), tensor([0.0, 0.13, 0.5, 0.87, 1.0])
    yield case(op, "number", x, 0.35, dim=1, grad=True)
    yield case(op, "shares", x, tensor([0.13, 0.87]), dim=0, keepdim=True, grad=True)
    yield case(op, "all", distinct((4, 5), F64), shares[1:4].double(), keepdim=True)
    tenths = tensor([0.0, 0.05, 0.1, 0.15, 0.25, 0.3, 0.75, 0.7, 1.0])
    for mode in ("lower", "higher", "nearest", "midpoint"):
        yield case(op, mode, distinct((11,)), tenths, interpolation=mode, exact=True)
    yield case(op, "higher", distinct((11,)), 0.1, interpolation="higher", exact=True)
    yield case(op, "special", GAPS, tensor([0.3, 0.5]), dim=1)
    yield case("nanquantile", "special", GAPS, tensor([0.3, 0.5]), dim=1)
    yield case("nanquantile", "number", GAPS[0], 0.8, grad=True)
    yield case(op, "scalar", tensor(2.0), 0.5)
    yield case(op, "ends", x, shares[::4], dim=1, exact=True)
    yield error(op, "argument", "share", x, 1.5)
    yield error(op, "shape", "matrix", x, shares[None])
    yield error(op, "shape", "empty", rand((0,)), 0.5)
    yield error(op, "dtype", "integers", rand((3,), I32), 0.5)


def _counts() -> Cases:
    for op in ("nansum", "nanmean"):
        yield case(op, "special", GAPS, dim=[1], keepdim=True)
        yield case(op, "view", tangled(GAPS[:2]), grad=True)
    yield case("nansum", "dtype", wide((5,), I8))
    yield error("nanmean", "dtype", "integers", rand((3,), I32))
    yield case("count_nonzero", "special", GAPS)
    yield case("count_nonzero", "view", tangled(rand((3, 4, 2), I8, -1, 1)), dim=[0, 2])
    yield case("count_nonzero", "empty", rand((0, 2)), dim=[0])
    op = "bincount"
    yield case(op, "view", sliced(indices((20,), 7)))
    yield case(op, "long", indices((900,), 256, U8), minlength=300)
    yield case(op, "weights", indices((20,), 7, I32), sliced(rand((20,))))
    yield case(op, "empty", tensor([], I64), minlength=3)
    yield error(op, "index", "negative", tensor([2, -1], I64))
    yield error(op, "dtype", "floats", tensor([1.0]))
    yield error(op, "shape", "matrix", indices((2, 2), 3))
    yield error(op, "shape", "weights", indices((3,), 3), rand((2,)))
    yield error(op, "argument", "minlength", indices((3,), 3), minlength=-1)
    yield case("histc", "own_range", tangled(rand((8, 9))), bins=5)
    yield case("histc", "special", GAPS, bins=4, min=0.0, max=4.0)
    yield case("histc", "constant", tensor([2.0, 2.0]), bins=4)
    yield case("histc", "empty", rand((0,)), bins=2)
    yield error("histc", "argument", "range", GAPS, bins=2, min=1.0, max=0.0)


def _series() -> Cases:
    x = tangled(rand((3, 7)))
    for op in ("cov", "corrcoef"):
        yield case(op, "view", x, grad=True)
        yield case(op, "vector", rand((7,), I32))
        yield error(op, "shape", "rank", rand((2, 2, 2)))
    yield case("trapezoid", "step", x, 0.5, dim=0, grad=True)
    yield case("trapezoid", "positions", x, rand((7,)), grad=True)
    yield case("trapezoid", "broadcast", rand((4, 1), I32), rand((4, 2)), dim=0)
    yield case("trapezoid", "empty", rand((2, 0)), 1.0)
    yield error("trapezoid", "shape", "positions", x, rand((6,)))
    yield case("logcumsumexp", "view", x, dim=0, grad=True)
    yield case("logcumsumexp", "special", GAPS.flip(1) * 100, dim=1)
    yield case("logcumsumexp", "empty", rand((2, 0)), dim=1)
    yield case("logspace", "falling", start=3.0, end=-2.5, steps=9)
    yield case("logspace", "base", start=0.0, end=4.0, steps=3, base=2.0, dtype=F16)
    yield error("logspace", "argument", "steps", start=0.0, end=1.0, steps=-1)


def _scatters() -> Cases:
    op, x, index = "scatter_reduce", tangled(rand((4, 3))), indices((5, 2), 3)
    source = sliced(rand((6, 3), seed=1))
    for reduce in ("sum", "prod", "mean", "amax", "amin"):
        whole = tangled(rand((5, 2), seed=1))
        yield case(op, reduce, x, index, whole, dim=0, reduce=reduce, grad=True)
        args: Args = {"dim": 0, "reduce": reduce, "include_self": False}
        yield case(op, f"{reduce}_alone", x, index, whole, grad=True, **args)
    yield case(op, "larger_source", x, index, source, dim=0, reduce="amax")
    kinds = [(BOOL, "amin"), (U8, "amax"), (I8, "prod"), (I32, "mean"), (I64, "amin")]
    for dtype, reduce in [*kinds, (F16, "mean"), (BF16, "amax"), (F64, "prod")]:
        make = rand if reduce == "mean" else wide
        operands = make((4,), dtype), indices((9,), 3), make((9,), dtype, seed=1)
        yield case(op, "dtype", *operands, dim=0, reduce=reduce, include_self=False)
    groups = indices((15,), 4, I32).sort().values
    for reduce in ("amax", "amin"):
        yield case(op, "special", rand((5,)), groups, GAPS.flatten().roll(3), dim=0, reduce=reduce)
    near_one = rand((300,), F32, 0.8, 1.2)
    yield case(op, "long", rand((4,)), indices((300,), 3), near_one, dim=0, reduce="prod")
    yield case(op, "empty", x, indices((0, 3), 4), rand((0, 3)), dim=0, reduce="amax", grad=True)
    yield case(op, "scalar", tensor(2.0), tensor(0, I64), tensor(3.0), dim=0, reduce="prod")
    yield error(op, "index", "past_end", x, index + 2, source, dim=0, reduce="amax")
    yield error(op, "shape", "source", x, index, rand((4, 2)), dim=0, reduce="prod")
    yield error(op, "dtype", "source", x, index, rand((5, 2), F16), dim=0, reduce="amin")
    op, slices = "index_reduce", rand((4, 5), seed=2)
    for reduce in ("mean", "amax"):
        args = {"dim": 1, "reduce": reduce, "include_self": reduce == "amax"}
        yield case(op, reduce, x, indices((5,), 2), slices, grad=True, **args)
    yield error(op, "shape", "source", x, indices((4,), 2), slices, dim=1, reduce="prod")


def points() -> Points:
    ties = tensor([[1.0, 1, 2, 1, 0], [2, NAN, 3, NAN, 3]])
    yield at("median", "ties", ties[0])
    yield at("median", "ties", ties, dim=1)
    yield at("median", "nans", ties[1])
    yield at("cummax", "ties", ties, dim=1)
    yield at("quantile", "ties", ties[0], tensor([0.3, 0.9]))
    index, op = tensor([0, 0, 1, 1, 2, 2, 3], I64), "scatter_reduce"
    x, source = tensor([1.0, 5, 0, 0, 7]), tensor([1.0, 1, 2, 2, -1, 0, 3])
    yield at(op, "ties", x, index, source, dim=0, reduce="amax")
    x, source = tensor([2.0, 3, 0, 0, 0]), tensor([0.0, 4, 2, 5, 2, 3, 4])
    yield at(op, "zeros", x, index, source, dim=0, reduce="prod")
