"""Ops that only move elements: views, repeats, and indexing by tensors."""

from ...case import BF16, BOOL, F16, F32, F64, I8, I32, I64, U8, Operand
from ...data import Cases, case, error, expanded, indices, rand, sliced, tangled, tensor, wide
from .ops import ALL, BY, Index


def cases() -> Cases:
    for part in (_arrange, _repeat, _index, _put, _take):
        yield from part()


def _arrange() -> Cases:
    x = tangled(rand((2, 3, 4)))
    yield case("movedim", "one", x, source=[0], destination=[-1], grad=True)
    yield case("movedim", "several", rand((2, 3, 1, 4), I32), source=[3, 0], destination=[1, 2])
    yield error("movedim", "axis", "repeated", x, source=[0, 0], destination=[1, 2])
    yield error("movedim", "argument", "pairs", x, source=[0, 1], destination=[1])
    yield case("unflatten", "inferred", x, dim=-1, sizes=[2, -1], grad=True)
    yield case("unflatten", "empty", rand((0, 6)), dim=1, sizes=[3, -1])
    yield error("unflatten", "shape", "sizes", x, dim=1, sizes=[2, 2])
    yield case("unbind", "view", x, dim=1, grad=True)
    yield case("tensor_split", "uneven", x, sections=3, dim=2, grad=True)
    yield case("tensor_split", "too_many", rand((2,), I8), sections=4)
    yield error("tensor_split", "argument", "none", x, sections=0)
    yield case("broadcast_tensors", "three", rand((3, 1)), x, tensor(2.0), grad=True)
    yield error("broadcast_tensors", "shape", "sizes", rand((2,)), rand((3,)))
    vectors = [rand((2,)), sliced(rand((3,))), tensor(5.0)]
    for indexing in ("ij", "xy"):
        yield case("meshgrid", indexing, *vectors, indexing=indexing, grad=True)
    yield case("meshgrid", "alone", rand((3,), I64), indexing="xy")
    yield error("meshgrid", "shape", "matrix", rand((2, 2)), rand((2,)))
    yield error("meshgrid", "argument", "indexing", rand((2,)), indexing="ji")
    for k in (1, 2, -1, 4):
        yield case("rot90", "turns", x, k=k, dims=[2, 0], grad=k == 1)
    yield error("rot90", "axis", "repeated", x, dims=[1, 1])
    yield case("diff", "view", x, n=2, grad=True)
    yield case("diff", "dtype", rand((9,), BOOL))
    yield case("diff", "dtype", wide((4, 2), U8), dim=0)
    yield case("diff", "none", x, n=0)
    yield case("diff", "too_many", x, n=7, dim=1)
    yield error("diff", "shape", "scalar", tensor(1.0))
    yield case("circular_pad", "view", x, pad=[4, 1, 0, 2], grad=True)
    yield case("circular_pad", "dtype", wide((1, 2, 3), U8), pad=[1, 3])
    yield error("circular_pad", "argument", "twice_round", x, pad=[5, 0])


def _repeat() -> Cases:
    x = tangled(rand((2, 3, 2)))
    yield case("hstack", "view", x, rand((2, 1, 2)), grad=True)
    yield case("hstack", "vectors", rand((2,), I32), tensor(1.5))
    yield case("vstack", "rows", rand((2, 3)), sliced(rand((3,))), grad=True)
    yield error("vstack", "shape", "widths", rand((2,)), rand((3,)))
    yield case("tile", "fewer", x, dims=[2, 1], grad=True)
    yield case("tile", "more", rand((2,), F16), dims=[2, 0, 3])
    yield error("tile", "shape", "negative", x, dims=[-1])
    op = "repeat_interleave"
    yield case(op, "view", x, 3, dim=1, grad=True)
    yield case(op, "none", rand((3,), I64), 0, dim=0)
    yield case(op, "counts", x, tensor([0, 3, 1], I64), dim=1, grad=True)
    yield case(op, "counts", wide((70,), U8), rand((70,), I32, 0, 3), dim=0)
    yield case(op, "one_count", x, tensor([2], I64), dim=-1)
    yield case(op, "zeros", x, tensor([0, 0], I64), dim=0, grad=True)
    yield case(op, "empty", rand((0, 2)), tensor([], I64), dim=0)
    yield error(op, "argument", "negative", x, -1, dim=0)
    yield error(op, "argument", "negative_count", x, tensor([3, -1], I64), dim=0)
    yield error(op, "shape", "counts", x, tensor([1, 1], I64), dim=1)
    yield error(op, "dtype", "counts", x, tensor([1.0, 1.0]), dim=0)


def _selections() -> list[tuple[str, Index, list[Operand]]]:
    """Of a `[3, 4, 5]` tensor. None names an element twice."""
    pair, column = tensor([2, -3], I64), tensor([[1], [-1], [0]], I32)
    return [
        ("first", [BY], [pair]),
        ("after_range", [[1, None, 1], [0, 4, 2], BY], [column]),
        ("neighbours", [ALL, BY, BY], [column, sliced(pair)]),
        ("apart", [BY, [1, 3, 1], BY], [pair, column]),
        ("all_axes", [BY, BY, BY], [pair, column, tensor(-2, I64)]),
        ("after_integer", [1, ALL, BY], [pair]),
        ("around_integer", [BY, -1, BY], [pair, column]),
        ("mask", [BY], [rand((3, 4, 5), BOOL)]),
        ("later_mask", [ALL, BY], [tangled(rand((4, 5), BOOL))]),
        ("mask_and_indices", [BY, ALL, BY], [tensor([1, 0, 1], BOOL), column]),
        ("true", [0, BY], [tensor(True, BOOL)]),
        ("false", [BY], [tensor(False, BOOL)]),
        ("no_indices", [ALL, BY], [tensor([], I64)]),
        ("no_tensor", [-1, [1, 9, 2]], []),
    ]


def _index() -> Cases:
    x = rand((3, 4, 5))
    for label, index, tensors in _selections():
        yield case("index", label, tangled(x), *tensors, index=index, grad=True)
    rows, columns = indices((2, 6), 3), indices((6,), 5, I32)
    yield case("index", "repeats", x, rows, columns, index=[BY, ALL, BY], grad=True)
    spread = expanded(rand((3, 1, 1)), (3, 4, 5))
    yield case("index", "expanded", spread, rows, columns, index=[BY, ALL, BY], grad=True)
    for dtype in (BOOL, I8, BF16, I64):
        yield case("index", "dtype", wide((3, 5), dtype), rows, columns, index=[BY, BY])
    yield case("index", "empty", rand((3, 0)), rows, index=[BY])
    one = tensor([0], I64)
    yield error("index", "index", "past_end", x, one + 3, index=[BY])
    yield error("index", "index", "before_start", x, one - 4, index=[BY])
    yield error("index", "index", "into_next_row", x, one, one + 4, index=[BY, BY])
    yield error("index", "index", "high_word", x, one, one + 2**32, index=[BY, BY])
    yield error("index", "index", "no_elements", rand((0, 2)), one, one, index=[BY, BY])
    yield error("index", "shape", "broadcast", x, rows, indices((4,), 3), index=[BY, BY])
    yield error("index", "shape", "mask", x, rand((3, 5), BOOL), index=[BY])
    yield error("index", "axis", "too_many", x, rand((5, 2), BOOL), index=[0, 0, BY])
    yield error("index", "dtype", "floats", x, tensor([0.0]), index=[BY])


def _put() -> Cases:
    op, x = "index_put", rand((3, 4, 5))
    for label, index, tensors in _selections():
        yield case(op, label, tangled(x), tensor(9.0), *tensors, index=index, exact=True)
    pair, column = tensor([2, -3], I64), tensor([[1], [-1], [0]], I64)
    values = tangled(rand((3, 2, 4), seed=1))
    yield case(op, "values", x, values, pair, column, index=[BY, ALL, BY], grad=True)
    yield case(op, "spare_axes", x, rand((1, 1, 2, 1)), pair, index=[1, BY], grad=True)
    yield case(op, "row", x, rand((5,)), rand((3, 4), BOOL), index=[BY], grad=True)
    yield case(op, "ranges", x, rand((3, 2)), index=[ALL, 0, [3, None, 1]], grad=True)
    yield case(op, "number", wide((3, 2), U8), 200, pair, index=[BY])
    many = indices((90,), 3)
    for dtype in (F32, F16, I64, BOOL):
        x, rows = rand((3, 2), dtype), rand((90, 2), dtype)
        yield case(op, "sums", x, rows, many, index=[BY], accumulate=True, grad=dtype == F32)
    yield error(op, "index", "past_end", rand((2, 3)), 1.0, column, pair + 1, index=[BY, BY])
    yield error(op, "shape", "values", rand((3, 2)), rand((3,)), pair, index=[BY])


def _take() -> Cases:
    x, pair = tangled(rand((3, 4))), tensor([2, 0], I64)
    yield case("take", "view", x, tensor([[11, -12], [5, 5]], I64), grad=True)
    yield case("take", "scalar", tensor(7, I8), tensor(-1, I64))
    yield case("take", "empty", rand((0,), F64), tensor([], I64))
    yield error("take", "index", "past_end", x, tensor([12], I64))
    op = "take_along_dim"
    yield case(op, "view", x, indices((3, 6), 4) - 2, dim=1, grad=True)
    yield case(op, "broadcast", rand((1, 4, 2)), indices((3, 2, 1), 4), dim=1, grad=True)
    yield error(op, "shape", "rank", x, pair, dim=0)
    yield error(op, "shape", "sizes", x, indices((2, 2), 4), dim=1)
    yield case("index_copy", "view", x, pair, sliced(rand((3, 2))), dim=1, grad=True)
    yield case("index_copy", "dtype", wide((3,), I64), pair, wide((2,), I64), dim=0)
    yield error("index_copy", "shape", "source", x, pair, rand((2, 3)), dim=0)
    yield error("index_copy", "index", "negative", x, pair - 1, rand((2, 4)), dim=0)
    yield case("index_fill", "view", x, tensor([-1, 1, 1], I64), dim=1, value=2.5, grad=True)
    yield case("index_fill", "dtype", rand((3,), BOOL), pair, dim=0, value=True)
    yield error("index_fill", "index", "past_end", x, pair + 1, dim=0, value=0)
    op, mask = "masked_scatter", tensor([1, 0, 1, 1], BOOL)
    yield case(op, "broadcast", x, mask, tangled(rand((2, 5))), grad=True)
    yield case(op, "no_source", wide((4,), U8), mask & False, wide((0,), U8))
    yield error(op, "dtype", "source", x, mask, rand((9,), I32))
