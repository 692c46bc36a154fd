"""Factorisations, and the rest of linear algebra.

A vector's sign is not fixed, so the decompositions answer with products in which it cancels.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, linalg

from .. import tolerance as tol
from ..case import F16, F32, F64, I32, Operand
from ..data import (
    INF,
    NAN,
    Cases,
    Shape,
    case,
    error,
    expanded,
    paired,
    rand,
    rand_complex,
    tangled,
    tensor,
)
from ..ops import family_of

#: Each is a batch and a side. The last two take more than one kernel.
SQUARES = (((), 1), ((), 3), ((2, 2), 4), ((), 17), ((), 35))
OBLONGS = ((4, 4), (2, 5, 3), (3, 6), (1, 4), (4, 1), (37, 18))
ONE_ANSWER = ("inv", "det", "slogdet", "cholesky", "lu", "qr", "eigvalsh")
SUMMED: list[list[list[int]]] = [[[1, 2], [2, 0]], [[], []]]
SINGULAR = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]]


def _ramp(values: Tensor) -> Tensor:
    return torch.arange(1, values.shape[-1] + 1, dtype=values.dtype)


def _eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = linalg.eigh(a)
    return values, vectors * _ramp(values) @ vectors.mH


def _svd(a: Tensor) -> tuple[Tensor, Tensor]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return s, u * _ramp(s) @ vh


def _svd_full(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, s, vh = linalg.svd(a)
    return s, u @ u.mH, vh @ vh.mH


def _order(values: Tensor) -> Tensor:
    return (values.real + 0.3 * values.imag).argsort()


def _eig(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = linalg.eig(a)
    order = _order(values)
    return values.gather(-1, order), vectors.abs().gather(-1, order.unsqueeze(-2).expand(a.shape))


def _triangular(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    x: Tensor = linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)
    return x


op = family_of("algebra")
for name in (*ONE_ANSWER, "solve", "svdvals", "cond"):
    op(name, tol.COMPOSITE, getattr(linalg, name))
op("qr_complete", tol.COMPOSITE, lambda a: linalg.qr(a, "complete"))
op("solve_triangular", tol.COMPOSITE, _triangular, upper=False, unit=False)
op("cholesky_solve dot outer kron", tol.COMPOSITE)
op("eigh", tol.COMPOSITE, _eigh)
op("svd", tol.COMPOSITE, _svd)
op("svd_full", tol.COMPOSITE, _svd_full)
op("eig", tol.COMPOSITE, _eig)
op("eigvals", tol.COMPOSITE, lambda a: (w := linalg.eigvals(a)).gather(-1, _order(w)))
op("pinv", tol.COMPOSITE, linalg.pinv, rtol=None)
op("lstsq", tol.COMPOSITE, lambda a, b, rtol: linalg.pinv(a, rtol=rtol) @ b, rtol=None)
op("matrix_rank", tol.MOVE, linalg.matrix_rank, rtol=None)
op("matrix_norm", tol.COMPOSITE, linalg.matrix_norm, ord="fro")
op("matrix_power", tol.COMPOSITE, linalg.matrix_power, "n")
op("cross", tol.COMPOSITE, linalg.cross, dim=-1)
op("vecdot", tol.COMPOSITE, linalg.vecdot, dim=-1)
op("tensordot", tol.COMPOSITE, None, "dims")
op("trace", tol.SUM, lambda a: a.diagonal(0, -2, -1).sum(-1))
op("diagonal", tol.MOVE, offset=0, dim1=0, dim2=1)
op("diag_embed", tol.MOVE, offset=0)
op("diag", tol.MOVE, diagonal=0)


def cases() -> Cases:
    yield from _systems()
    yield from _decompositions()
    yield from _refusals()
    yield from _products()


def _regular(batch: Shape, n: int, dtype: torch.dtype = F32) -> Tensor:
    """Well conditioned, with rows that need swapping, and a determinant near 1."""
    return (rand((*batch, n, n), dtype, -1, 1) / math.sqrt(4 * n) + torch.eye(n)).roll(1, -2)


def _definite(a: Tensor) -> Tensor:
    """Its upper triangle is not what the lower one says, and must not be read."""
    return (a @ a.mH).tril() + a.triu(1)


def _squares(definite: bool = False) -> Iterator[tuple[str, Operand, Shape]]:
    prepare = _definite if definite else torch.clone
    for batch, n in SQUARES:
        yield f"side_{n}", prepare(_regular(batch, n)), (*batch, n)
    yield "view", tangled(prepare(_regular((2,), 5, F64))), (2, 5)
    z = torch.complex(_regular((2,), 4), rand((2, 4, 4), lo=-0.3, hi=0.3, seed=1))
    z = prepare(z)
    if definite:
        z.diagonal(0, -2, -1).imag.zero_()
    yield "complex", paired(torch.view_as_real(z)), (2, 4)


def _right_side(label: str, shape: Shape) -> Operand:
    if label == "complex":
        return rand_complex(shape, seed=3)
    return rand(shape, F64 if label == "view" else F32, seed=3)


def _systems() -> Cases:
    for label, a, rows in _squares():
        yield case("solve", label, a, _right_side(label, (*rows, 2)), grad=True)
        yield from (case(name, label, a, grad=rows[-1] < 20) for name in ("inv", "det", "slogdet"))
    for label, a, rows in _squares(definite=True):
        b = _right_side(label, (*rows, 2))
        yield case("cholesky", label, a, grad=rows[-1] < 20)
        yield case("solve_triangular", label, a, b, grad=rows[-1] < 20)
        yield case("solve_triangular", label, a, b, upper=True, unit=True, grad=rows[-1] < 10)
        yield case("cholesky_solve", label, b, a)
    a = _regular((3,), 4)
    for shape in ((4,), (3, 4), (2, 1, 4, 2), (3, 4, 0)):
        yield case("solve", "broadcast", a, rand(shape), grad=True)
    yield case("solve", "shared", a[0], rand((2, 3, 4, 2)), grad=True)
    yield case("solve", "repeated", expanded(a[0], (2, 4, 4)), rand((2, 4, 1)), grad=True)
    yield case("solve_triangular", "upper", _definite(a), rand((4, 30)), upper=True, grad=True)
    yield case("solve_triangular", "unit", a, rand((3, 4, 1)), unit=True, grad=True)
    yield from (case(name, "singular", tensor(SINGULAR)) for name in ("det", "slogdet"))
    yield case("det", "nan", tensor([[NAN, 1.0], [1.0, 1.0]]))
    for shape in ((0, 3, 3), (2, 0, 0)):
        for name in (*ONE_ANSWER, "eigh", "eigvals", "svd", "pinv"):
            yield case(name, "empty", rand(shape))
    for n in (0, 1, 5, -2):
        yield case("matrix_power", "", a, n=n, grad=n != 0)
    yield case("matrix_power", "", rand((3, 3), I32), n=4)


def _decompositions() -> Cases:
    oblongs: list[tuple[str, Operand, Shape]] = [
        ("x".join(map(str, s)), rand(s), s) for s in OBLONGS
    ]
    oblongs += [("view", tangled(rand((2, 4, 3), F64)), (2, 4, 3))]
    oblongs += [("complex", rand_complex(s), s) for s in ((5, 3), (2, 3, 4))]
    for label, a, shape in oblongs:
        for name in ("lu", "qr", "svd", "svdvals", "pinv"):
            yield case(name, label, a, grad=math.prod(shape) < 100)
        yield case("lstsq", label, a, _right_side(label, (*shape[:-1], 2)), grad=True)
        yield case("matrix_rank", label, a)
    for label, a, _ in oblongs[:3] + oblongs[-2:]:
        yield from (case(name, label, a) for name in ("qr_complete", "svd_full", "cond"))
    for shape in ((0, 3), (3, 0)):
        for name in ("lu", "qr", "qr_complete", "svd", "pinv", "matrix_rank"):
            yield case(name, "empty", rand(shape))
    yield case("lu", "wide", rand((3, 40)), grad=True)
    yield case("lu", "singular", tensor(SINGULAR))

    for label, a in (("deficient", tensor(SINGULAR)), ("zero", torch.zeros(3, 2))):
        yield from (case(name, label, a, rtol=1e-3) for name in ("pinv", "matrix_rank"))
        yield case("lstsq", label, a, rand((3,)), rtol=1e-3)
        yield case("svdvals", label, a)
    yield case("pinv", "repeated", torch.eye(3, 4) * 2, grad=True)
    for scale in (1e30, 1e-30):
        yield from (case(name, "scaled", rand((3, 3)) * scale) for name in ("qr", "svd", "eigh"))

    squares: list[tuple[str, Operand]] = [(f"side_{n}", rand((*b, n, n))) for b, n in SQUARES[:4]]
    squares += [("view", tangled(rand((2, 5, 5), F64))), ("complex", rand_complex((2, 4, 4)))]
    for label, a in squares:
        for name in ("eigh", "eigvalsh", "eig", "eigvals"):
            yield case(name, label, a, grad=label != "side_17")
    yield case("eigvalsh", "repeated", torch.ones(4, 4))
    yield case("eigvals", "cycle", torch.eye(5).roll(1, 0))
    for order in ("fro", "nuc", 1.0, -1.0, 2.0, -2.0, INF, -INF):
        yield case("matrix_norm", "", tangled(rand((2, 3, 4))), ord=order, grad=True)
    yield case("matrix_norm", "complex", rand_complex((3, 2)), ord=1.0, grad=True)


def _refusals() -> Cases:
    singular = torch.stack([torch.eye(3), tensor(SINGULAR)])
    yield error("solve", "numerical", "singular", singular, rand((3,)))
    yield error("inv", "numerical", "singular", singular)
    yield error("matrix_power", "numerical", "singular", singular, n=-1)
    yield error("cholesky", "numerical", "indefinite", tensor([[1.0, 2.0], [2.0, 1.0]]))
    yield error("cholesky", "numerical", "nan", tensor([[NAN]]))
    yield error("svd", "numerical", "nan", tensor([[1.0, NAN], [2.0, 1.0]]))
    yield error("eig", "numerical", "infinite", tensor([[1.0, INF], [2.0, 1.0]]))
    for name in ("inv", "det", "cholesky", "eigh", "eig"):
        yield error(name, "shape", "oblong", rand((2, 3)))
    for name in ("inv", "qr", "svd"):
        yield error(name, "shape", "vector", rand((3,)))
        yield error(name, "dtype", "integer", rand((2, 2), I32))
    yield error("solve", "dtype", "half", rand((2, 2), F16), rand((2,), F16))
    yield error("solve", "dtype", "mixed", rand((2, 2)), rand((2,), F64))
    yield error("solve", "shape", "rows", rand((2, 2)), rand((3, 2)))
    yield error("matrix_norm", "argument", "order", rand((2, 2)), ord=3.0)
    yield error("cross", "shape", "planar", rand((2,)), rand((2,)))
    yield error("tensordot", "shape", "sizes", rand((2, 3)), rand((2, 3)), dims=[[1], [0]])
    yield error("diagonal", "axis", "repeated", rand((2, 2)), dim2=0)


def _products() -> Cases:
    for make in (rand, rand_complex):
        label = "real" if make is rand else "complex"
        yield case("cross", label, make((2, 3, 4)), make((1, 3, 4), seed=1), dim=1, grad=True)
        yield case("vecdot", label, make((2, 3, 4)), make((3, 4), seed=1), dim=1, grad=True)
        yield case("dot", label, make((5,)), make((5,), seed=1), grad=True)
        yield case("outer", label, make((3,)), make((4,), seed=1), grad=True)
        yield case("kron", label, make((2, 3)), make((2, 1, 2), seed=1), grad=True)
        for dims in SUMMED:
            yield case("tensordot", label, make((2, 3, 2)), make((2, 1, 3)), dims=dims, grad=True)
        yield case("trace", label, make((2, 3, 4)), grad=True)
        for offset in (0, 1, -2):
            yield case("diagonal", label, make((3, 2, 4)), offset=offset, dim2=-1, grad=True)
            yield case("diag_embed", label, make((2, 3)), offset=offset, grad=True)
    yield case("diagonal", "outside", tangled(rand((3, 4), I32)), offset=7)
    yield case("diag", "vector", tensor([NAN, INF, -0.0]), diagonal=1)
    yield case("diag", "matrix", tangled(rand((3, 4), I32)), diagonal=-1)
    yield case("cross", "", rand((4, 3), I32), rand((4, 3), I32, seed=1))
    yield case("vecdot", "", rand((2, 40), F16), rand((2, 40), F16, seed=1))
    yield case("trace", "", rand((3, 3), I32))
    yield case("tensordot", "empty", rand((2, 0)), rand((0, 3)), dims=[[1], [0]])
