"""Resizing and warping."""

import warnings
from itertools import product

import torch.nn.functional as F
from torch import Tensor

from ... import tolerance as tol
from ...case import BF16, F16, F32, F64, I32, U8, Args, Case
from ...data import INF, NAN, Cases, Shape, case, error, rand, tangled, tensor, transposed
from ...ops import family_of
from ..singular import Points, at

warnings.filterwarnings("ignore", message=".*unit-size grids")


def _resize(x: Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    return F.interpolate(
        x, size, mode=mode, align_corners=align_corners or None, antialias=antialias
    )


op = family_of("layers")
op("resize", tol.COMPOSITE, _resize, "size mode", align_corners=False, antialias=False)
op("grid_sample", tol.COMPOSITE, mode="bilinear", padding_mode="zeros", align_corners=False)
op("affine_grid", tol.COMPOSITE, None, "size", align_corners=False)

SIGNAL, IMAGE, VOLUME = (2, 2, 7), (1, 2, 9, 6), (1, 2, 3, 4, 2)
#: The shape, the sizes to try, and the args.
RESIZES: list[tuple[Shape, list[list[int]], Args]] = [
    (SIGNAL, [[17], [3]], {"mode": "nearest"}),
    (VOLUME, [[6, 3, 5]], {"mode": "nearest"}),
    (IMAGE, [[4, 13], [6, 3]], {"mode": "nearest-exact"}),
    (VOLUME, [[2, 8, 3]], {"mode": "nearest-exact"}),
    (SIGNAL, [[3]], {"mode": "area"}),
    (IMAGE, [[3, 8]], {"mode": "area"}),
    (SIGNAL, [[12], [1]], {"mode": "linear"}),
    (SIGNAL, [[4]], {"mode": "linear", "align_corners": True}),
    (VOLUME, [[5, 3, 4]], {"mode": "trilinear"}),
    (VOLUME, [[4, 4, 1]], {"mode": "trilinear", "align_corners": True}),
    (IMAGE, [[12, 4], [4, 11], [9, 6]], {"mode": "bicubic"}),
    (IMAGE, [[5, 8], [1, 6]], {"mode": "bicubic", "align_corners": True}),
    (IMAGE, [[4, 4], [10, 1]], {"mode": "bilinear", "antialias": True}),
    (IMAGE, [[2, 5], [4, 9]], {"mode": "bicubic", "antialias": True}),
]


def cases() -> Cases:
    yield from _resizes()
    yield from _samples()
    yield from _grids()


def _resized(label: str, x: Tensor, grad: bool = False, **args: object) -> Case:
    is_exact = "nearest" in str(args["mode"])
    label = f"{args['mode']}_{label}"
    return Case("resize", label, (tangled(x) if grad else x,), args, grad=grad, exact=is_exact)


def _resizes() -> Cases:
    for shape, sizes, args in RESIZES:
        for i, size in enumerate(sizes):
            yield _resized("size", rand(shape), i == 0, size=size, **args)
    yield _resized("dtype", rand(IMAGE, U8, 0, 255), size=[5, 7], mode="nearest-exact")
    yield _resized("dtype", rand(VOLUME, BF16), size=[4, 5, 3], mode="trilinear")
    yield _resized("dtype", rand(IMAGE, F16), size=[5, 7], mode="bicubic")
    yield _resized("dtype", rand(IMAGE, F64), size=[5, 2], mode="bicubic", antialias=True)
    yield _resized("one_pixel", rand([1, 2, 1, 1]), size=[2, 3], mode="bicubic")
    yield _resized("long_filter", rand([1, 1, 150, 4]), size=[1, 4], mode="bicubic", antialias=True)
    spotted = rand([1, 1, 9, 9])
    spotted[0, 0, 4, 4] = NAN
    yield _resized("nan_stays_near", spotted, size=[7, 11], mode="bicubic")
    yield _resized("empty", rand(IMAGE)[:0], size=[2, 3], mode="bicubic")
    yield _resized("empty", rand(VOLUME)[:0], size=[2, 3, 4], mode="trilinear")
    yield error("resize", "shape", "rank", rand(SIGNAL), size=[3], mode="bicubic")
    yield error("resize", "shape", "rank", rand(IMAGE), size=[3, 3], mode="trilinear")
    yield error("resize", "argument", "sizes", rand(VOLUME), size=[3, 3], mode="nearest")
    yield error("resize", "argument", "zero_size", rand(SIGNAL), size=[0], mode="linear")
    yield error("resize", "dtype", "integers", rand(IMAGE, I32), size=[3, 3], mode="bicubic")


def _samples() -> Cases:
    name = "grid_sample"
    grid, deep = rand([2, 3, 3, 2], F32, -2.5, 2.5, seed=1), rand([2, 2, 1, 3, 3], F32, -1.6, 1.6)
    kinds = product(("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"))
    for i, (mode, padding) in enumerate(kinds):
        args: Args = {"mode": mode, "padding_mode": padding}
        label, near = f"{mode}_{padding}", grid / 2 if padding == "zeros" else grid
        # Few channels are read plane by plane, and more are read as rows.
        few, many = rand([2, 2, 4, 5]), rand([2, 4, 3, 4])
        yield case(name, label, few, near, grad=i % 2 == 0, align_corners=i % 2 == 1, **args)
        yield case(name, label, many, near, grad=i % 2 == 1, align_corners=i % 2 == 0, **args)
        volume = rand([2, 1 + 3 * (i % 2), 2, 3, 2])
        yield case(name, f"volume_{label}", volume, deep, grad=i < 2, align_corners=i == 2, **args)
    x = rand([2, 2, 4, 5])
    yield case(name, "strided", tangled(x), transposed(grid / 2), grad=True)
    yield case(name, "dtype", rand([2, 4, 3, 4], F16), (grid / 2).to(F16))
    yield case(name, "dtype", x.to(F64), grid.to(F64), mode="bicubic", padding_mode="reflection")
    yield case(
        name, "one_pixel", x[..., :1, :1], grid, padding_mode="reflection", align_corners=True
    )
    halfway = tensor([[[[-0.5, 0], [0, 0], [0.5, 0], [1, 0], [-1, 0]]]])
    yield case(name, "halfway", x[:1, :, :1, :4], halfway, mode="nearest")
    far = tensor([[[[1e30, 0], [0, -1e30], [3, 3]]]])
    yield case(name, "far", tensor([[[[INF, NAN], [-INF, INF]]]]), far)
    yield case(name, "far", x[:1], far, padding_mode="border")
    yield case(name, "empty", x[:0], grid[:0])
    yield case(name, "no_points", x, grid[:, :0])
    yield error(name, "shape", "batch", x, grid[:1])
    yield error(name, "shape", "coordinates", x, deep[:, 0])
    yield error(name, "shape", "no_pixels", x[..., :0], grid)
    yield error(name, "dtype", "mixed", x, grid.to(F16))


def _grids() -> Cases:
    name, theta = "affine_grid", rand([2, 2, 3])
    yield case(name, "strided", tangled(theta), grad=True, size=[2, 1, 3, 4])
    yield case(name, "volume", rand([1, 3, 4]), grad=True, size=[1, 2, 2, 3, 2], align_corners=True)
    yield case(name, "one_row", theta.to(F64), size=[2, 3, 1, 5], align_corners=True)
    yield case(name, "special", tensor([[[NAN, 0, 1], [0, 2, INF]]], BF16), size=[1, 1, 2, 2])
    yield error(name, "shape", "matrices", theta, size=[2, 1, 2, 2, 2])
    yield error(name, "shape", "rank", theta, size=[2, 1, 2])
    yield error(name, "dtype", "integers", theta.to(I32), size=[2, 1, 2, 2])


def points() -> Points:
    on_pixels = tensor([[[[-1.0, -1], [0, 0.5], [1, 1], [1.5, -2], [-3, 0]]]])
    for padding in ("zeros", "border", "reflection"):
        args: Args = {"padding_mode": padding, "align_corners": True}
        yield at("grid_sample", padding, rand([1, 1, 5, 5]), on_pixels, second=False, **args)
