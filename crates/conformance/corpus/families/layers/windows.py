"""Convolution and pooling of signals and volumes, and patches of images."""

import torch.nn.functional as F

from ... import tolerance as tol
from ...case import BF16, F16, F64, I32, U8, Args
from ...data import (
    INF,
    NAN,
    Cases,
    Shape,
    case,
    distinct,
    error,
    rand,
    rand_complex,
    sliced,
    tangled,
    tensor,
    transposed,
)
from ...ops import family_of
from ..singular import Points, at

op = family_of("layers")
STEPS: Args = {"stride": [1], "padding": [0], "dilation": [1]}
POOL: Args = {"stride": None, "padding": [0], "ceil_mode": False}
op("conv3d", tol.COMPOSITE, slots=3, **STEPS, groups=1)
op(
    "conv_transpose1d conv_transpose3d",
    tol.COMPOSITE,
    slots=3,
    **STEPS,
    groups=1,
    output_padding=[0],
)
op("max_pool1d max_pool3d", tol.SELECT, None, "kernel_size", **POOL, dilation=[1])
op("avg_pool1d avg_pool3d", tol.SUM, None, "kernel_size", **POOL, count_include_pad=True)
op("adaptive_avg_pool1d adaptive_avg_pool3d", tol.COMPOSITE, None, "output_size")
op("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", tol.SELECT, None, "output_size")
PATCH: Args = {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1]}
op("unfold2d", tol.MOVE, F.unfold, "kernel_size", **PATCH)
op("fold2d", tol.SUM, F.fold, "output_size kernel_size", **PATCH)
op("pixel_shuffle", tol.MOVE, lambda x, factor: F.pixel_shuffle(x, factor), "factor")
op("pixel_unshuffle", tol.MOVE, lambda x, factor: F.pixel_unshuffle(x, factor), "factor")

#: Per op and label, the shapes of the input and the weight, and the args.
CONVOLUTIONS: dict[str, dict[str, tuple[Shape, Shape, Args]]] = {
    "conv3d": {
        "plain": ((2, 2, 3, 4, 3), (3, 2, 2, 3, 2), {}),
        "everything": (
            (2, 4, 5, 4, 4),
            (2, 2, 3, 2, 2),
            {"stride": [2, 1, 3], "padding": [2, 0, 1], "dilation": [2, 2, 1], "groups": 2},
        ),
        "depthwise": ((1, 3, 3, 3, 3), (3, 1, 3, 3, 3), {"groups": 3, "padding": [1]}),
        "deep": ((1, 1, 7, 2, 3), (2, 1, 6, 1, 2), {"padding": [1, 0, 0]}),
        "through_planes": (
            (2, 2, 5, 2, 3),
            (3, 2, 3, 1, 1),
            {"stride": [2, 1, 1], "padding": [1, 0, 0]},
        ),
    },
    "conv_transpose1d": {
        "plain": ((2, 3, 5), (3, 2, 3), {}),
        "everything": (
            (2, 4, 5),
            (4, 3, 3),
            {"stride": [3], "padding": [2], "output_padding": [1], "dilation": [2], "groups": 2},
        ),
        "upsample": ((1, 3, 6), (3, 2, 8), {"stride": [4], "padding": [2]}),
    },
    "conv_transpose3d": {
        "plain": ((2, 2, 2, 3, 2), (2, 3, 2, 1, 2), {}),
        "everything": (
            (2, 4, 3, 2, 2),
            (4, 1, 3, 2, 2),
            {
                "stride": [2, 1, 2],
                "padding": [2, 0, 1],
                "output_padding": [1, 1, 0],
                "dilation": [2, 2, 1],
                "groups": 2,
            },
        ),
        "gaps": (
            (1, 2, 2, 2, 2),
            (2, 2, 2, 2, 2),
            {"stride": [3, 2, 2], "output_padding": [2, 0, 1]},
        ),
        "deep": ((1, 2, 3, 1, 2), (2, 2, 6, 2, 1), {"padding": [1, 0, 0]}),
    },
}
SIGNAL, VOLUME = (2, 2, 11), (1, 2, 5, 4, 5)
WINDOWS: dict[str, tuple[Shape, Args]] = {
    "1d/plain": (SIGNAL, {"kernel_size": [2]}),
    "1d/ceil": (SIGNAL, {"kernel_size": [4], "stride": [3], "padding": [1], "ceil_mode": True}),
    "3d/plain": (VOLUME, {"kernel_size": [2, 1, 2]}),
    "3d/planes": (VOLUME, {"kernel_size": [1, 2, 2]}),
    "3d/ceil": (
        VOLUME,
        {"kernel_size": [3], "stride": [3, 2, 1], "padding": [1], "ceil_mode": True},
    ),
}


def cases() -> Cases:
    yield from _convolutions()
    yield from _pools()
    yield from _patches()


def _convolutions() -> Cases:
    for (name, geometries), dtype in zip(CONVOLUTIONS.items(), (F16, F64, BF16), strict=True):
        for label, (shape, kernel, args) in geometries.items():
            outputs = kernel[0] if name == "conv3d" else kernel[1] * args.get("groups", 1)
            x, weight, bias = rand(shape), rand(kernel, seed=1), rand([outputs], seed=2)
            if label != "plain":
                yield case(name, label, x, weight, bias, grad=True, **args)
                continue
            yield case(name, "strided", transposed(x, 1, -1), tangled(weight), grad=True)
            yield case(name, "dtype", x.to(dtype), weight.to(dtype), bias.to(dtype))
            yield case(name, "empty", x[:0], weight, bias)
            yield error(name, "shape", "channels", x[:, :1], weight)
            yield error(name, "shape", "bias", x, weight, rand([7]))
            yield error(name, "dtype", "mixed", x, weight.to(F16))
            yield error(name, "argument", "zero_stride", x, weight, stride=[0])
            if name == "conv3d":
                yield error(name, "shape", "kernel_too_large", x[:, :, :1], weight)
                edge = x.clone()
                edge[0, 0, 0, 0, 0] = INF
                yield case(name, "infinite_edge", edge, weight, padding=[2, 0, 0])
            else:
                yield error(name, "argument", "output_padding", x, weight, output_padding=[1])


def _pools() -> Cases:
    for key, (shape, args) in WINDOWS.items():
        (axes, label), x = key.split("/"), rand(shape)
        for name in (f"max_pool{axes}", f"avg_pool{axes}"):
            yield case(name, label, tangled(x) if label == "plain" else x, grad=True, **args)
            if label == "plain":
                special = x.masked_fill(x > 2.5, NAN).masked_fill(x < -1, -INF)
                yield case(name, "special", special.to(F64 if "avg" in name else F16), **args)
                yield case(name, "empty", x[:0], **args)
                yield error(name, "shape", "kernel_too_large", x, kernel_size=[12])
                yield error(name, "argument", "padding", x, kernel_size=[2], padding=[2])
        if label == "ceil":
            yield case(f"max_pool{axes}", "dilated", x, dilation=[2], **args)
            yield case(f"avg_pool{axes}", "uncounted", x, count_include_pad=False, **args)
    yield case("max_pool3d", "integers", distinct(VOLUME, I32), kernel_size=[2])
    yield case(
        "avg_pool1d", "sum_overflows_f16", rand([1, 1, 300], F16, 500, 900), kernel_size=[300]
    )

    sizes = {"1d": (SIGNAL, [4]), "2d": ((1, 2, 6, 5), [3, 7]), "3d": (VOLUME, [3, 2, 2])}
    for axes, (shape, size) in sizes.items():
        for kind in ("max",) if axes == "2d" else ("max", "avg"):
            name, x = f"adaptive_{kind}_pool{axes}", rand(shape)
            yield case(name, "strided", tangled(x), grad=True, output_size=size)
            yield case(
                name, "global", x.to(BF16 if kind == "max" else F64), output_size=[1] * len(size)
            )
            yield case(name, "empty", x[:0], output_size=size)
            yield error(name, "shape", "rank", rand([3]), output_size=size)


def _patches() -> Cases:
    x = rand([2, 2, 5, 4])
    geometries: dict[str, Args] = {
        "overlap": {"kernel_size": [3, 2]},
        "tiles": {"kernel_size": [2, 2], "stride": [2, 2]},
        "everything": {
            "kernel_size": [2, 2],
            "stride": [2, 1],
            "padding": [1, 2],
            "dilation": [3, 2],
        },
    }
    for label, args in geometries.items():
        patches = rand(F.unfold(x, **args).shape)
        yield case("unfold2d", label, tangled(x) if label == "tiles" else x, grad=True, **args)
        yield case("fold2d", label, sliced(patches), grad=True, output_size=[5, 4], **args)
    small: Args = {"kernel_size": [2, 2], "padding": [0, 1]}
    yield case("unfold2d", "special", tensor([[[[NAN, -0.0], [INF, 1]]]], F16), **small)
    yield case("unfold2d", "complex", rand_complex([1, 1, 2, 3]), grad=True, **small)
    yield case("unfold2d", "empty", x[:0], **small)
    yield error("unfold2d", "shape", "kernel_too_large", x, kernel_size=[6, 1])
    yield error("unfold2d", "argument", "zero_stride", x, stride=[0, 1], **small)
    yield case("fold2d", "dtype", rand([1, 4, 3], BF16), output_size=[2, 2], **small)
    yield case("fold2d", "complex", rand_complex([1, 4, 3]), grad=True, output_size=[2, 2], **small)
    yield case("fold2d", "empty", rand([0, 4, 3]), output_size=[2, 2], **small)
    yield error("fold2d", "shape", "windows", rand([1, 4, 2]), output_size=[2, 2], **small)
    yield error("fold2d", "shape", "taps", rand([1, 5, 3]), output_size=[2, 2], **small)

    for name, shape in (("pixel_shuffle", (2, 8, 2, 3)), ("pixel_unshuffle", (2, 2, 4, 6))):
        yield case(name, "strided", tangled(rand(shape)), grad=True, factor=2)
        yield case(name, "one_image", rand(shape[1:], U8, 0, 255), factor=2)
        yield case(name, "complex", rand_complex((1, 1, 4, 2, 2)), factor=2)
        yield case(name, "empty", rand(shape)[:0], factor=1)
        yield error(name, "shape", "factor", rand(shape), factor=3)
        yield error(name, "shape", "rank", rand([4, 4]), factor=2)
        yield error(name, "argument", "zero_factor", rand(shape), factor=0)


def points() -> Points:
    ties = rand(VOLUME, I32, 0, 2).float()
    yield at("max_pool3d", "ties", ties, kernel_size=[3], stride=[2], padding=[1])
    yield at("adaptive_max_pool3d", "ties", ties, output_size=[2, 2, 3])
