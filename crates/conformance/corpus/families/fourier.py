"""Fourier transforms, their frequencies and their windows."""

from typing import Any

import torch
from torch import Tensor

from .. import tolerance as tol
from ..case import F32, F64, I32, Operand
from ..data import (
    NAN,
    Cases,
    Shape,
    case,
    error,
    expanded,
    rand,
    rand_complex,
    sliced,
    tangled,
    tensor,
)
from ..ops import Fn, family_of
from .complex import turned

#: One for each radix, mixes of them, primes that are summed directly, and primes that are not.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 30, 49, 64, 97, 134, 400, 521, 1024)
OF_REALS = ("rfft", "ihfft", "rfft2", "rfftn")
WINDOWS = ("hann_window", "hamming_window", "blackman_window", "bartlett_window")


def _one_axis(fn: Fn) -> Fn:
    return lambda x, s, dim, norm: fn(x, s and s[0], dim[0] if dim else -1, norm)


def _axes(fn: Fn) -> Fn:
    return lambda x, s, dim, norm: fn(x, s, norm=norm, **({"dim": dim} if dim else {}))


def _short_time(fn: Fn) -> Fn:
    def call(x: Tensor, window: Tensor | None, **args: Any) -> Tensor:
        is_complex = fn is torch.stft or args["onesided"] is False
        if window is None:
            window = torch.ones(args["n_fft"], dtype=x.real.dtype)
        y: Tensor = fn(x, window=window, win_length=len(window), return_complex=is_complex, **args)
        return y

    return call


op = family_of("fourier")
OPTIONS = {"s": None, "dim": None, "norm": "backward"}
for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    op(name, tol.COMPOSITE, _one_axis(getattr(torch.fft, name)), **OPTIONS)
for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
    op(name, tol.COMPOSITE, _axes(getattr(torch.fft, name)), **OPTIONS)
for name in ("fftshift", "ifftshift"):
    op(name, tol.MOVE, getattr(torch.fft, name), dim=None)
for name in ("fftfreq", "rfftfreq"):
    op(name, tol.RAMP, getattr(torch.fft, name), "n", d=1.0, dtype=F32)
op(" ".join(WINDOWS), tol.RAMP, None, "window_length", periodic=True, dtype=F32)
op("kaiser_window", tol.COMPOSITE, None, "window_length", periodic=True, beta=12.0, dtype=F32)
FRAMES = {"hop_length": None, "center": True, "normalized": False, "onesided": None}
op("stft", tol.COMPOSITE, _short_time(torch.stft), "n_fft", slots=2, **FRAMES, pad_mode="reflect")
op("istft", tol.COMPOSITE, _short_time(torch.istft), "n_fft", slots=2, **FRAMES, length=None)
op("unfold", tol.MOVE, lambda x, dim, size, step: x.unfold(dim, size, step), "dim size step")


def cases() -> Cases:
    yield from _transforms()
    yield from _tables()
    yield from _frames()


def _signal(name: str, shape: Shape, dtype: torch.dtype = F32) -> Operand:
    return rand(shape, dtype) if name in OF_REALS else rand_complex(shape, dtype)


def _transforms() -> Cases:
    for n in LENGTHS:
        batch = 2 if n < 100 else 1
        yield case("fft", f"length_{n}", rand_complex((batch, n)), grad=n < 20)
        yield case("rfft", f"length_{n}", rand((batch, n)), grad=n < 20)
        yield case("irfft", f"length_{n}", rand_complex((batch, n // 2 + 1)), s=[n], grad=n < 20)
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        yield case(name, "first_axis", _signal(name, (6, 3)), dim=[0], grad=True)
        yield case(name, "cut", _signal(name, (2, 9, 3)), s=[5], dim=[1], norm="ortho", grad=True)
        yield case(name, "filled", _signal(name, (2, 3)), s=[10], norm="forward", grad=True)
        yield case(name, "double", _signal(name, (2, 37), F64), grad=True)
    for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
        yield case(name, "plain", _signal(name, (2, 5, 6)), grad=True)
        yield case(
            name, "axes", _signal(name, (4, 2, 3)), s=[4, 3], dim=[2, 0], norm="ortho", grad=True
        )
    yield case("fftn", "lengths", rand_complex((2, 3, 4)), s=[5, 2], grad=True)
    yield case("fft", "real", rand((3, 10)), grad=True)
    yield case("ifft2", "real", rand((5, 6)), grad=True)
    yield case("fft", "view", turned((3, 10)), grad=True)
    for view in (
        tangled(rand((3, 10))),
        sliced(rand((3, 10)), 0, 1),
        expanded(rand((3, 1)), (3, 6)),
    ):
        yield case("rfft", "view", view, grad=True)
    yield case("rfft", "integer", rand((6,), I32))
    yield case("fft", "empty_signal", rand_complex((2, 0)), s=[3])
    yield case("fft", "nan", tensor([[NAN], [1.0]]))
    yield error("rfft", "dtype", "complex", rand_complex((4,)))
    yield error("fft", "axis", "outside", rand((4,)), dim=[1])
    yield error("fftn", "axis", "repeated", rand((4, 4)), dim=[1, -1])
    yield error("fft", "argument", "no_points", rand((4,)), s=[-2])
    yield error("irfft", "argument", "one_bin", rand_complex((1,)))
    yield error("fft2", "axis", "vector", rand((4,)))


def _tables() -> Cases:
    for name in ("fftshift", "ifftshift"):
        yield case(name, "all", rand((3, 4)), grad=True)
        yield case(name, "one", turned((4, 5)), dim=[-1], grad=True)
        yield case(name, "empty", rand((0, 3), I32))
    for name in ("fftfreq", "rfftfreq"):
        yield from (case(name, "", n=n, d=0.3) for n in (1, 6, 7))
        yield case(name, "", n=5, dtype=F64)
    for name in (*WINDOWS, "kaiser_window"):
        yield from (case(name, "periodic", window_length=n) for n in (0, 1, 16))
        yield case(name, "symmetric", window_length=9, periodic=False, dtype=F64)
        yield error(name, "argument", "negative", window_length=-1)


def _frames() -> Cases:
    for size, step in ((3, 1), (4, 3), (2, 5), (8, 1), (9, 2), (0, 2)):
        yield case("unfold", "", tangled(rand((2, 9, 3))), dim=1, size=size, step=step, grad=True)
    yield case("unfold", "complex", rand_complex((7,)), dim=0, size=3, step=2, grad=True)
    yield case("unfold", "", rand((2, 5), I32), dim=-1, size=2, step=2)
    yield error("unfold", "shape", "long", rand((3,)), dim=0, size=4, step=1)
    yield error("unfold", "argument", "still", rand((3,)), dim=0, size=2, step=0)

    signal, hann, short = rand((2, 40)), torch.hann_window(12), rand((7,), lo=0.5, hi=1)
    yield case("stft", "plain", signal, None, n_fft=16, grad=True)
    yield case("stft", "window", signal, hann, n_fft=12, hop_length=5, grad=True)
    yield case(
        "stft", "short", rand((30,), F64), short.double(), n_fft=10, normalized=True, grad=True
    )
    yield case("stft", "edges", signal, short, n_fft=9, center=False, onesided=False, grad=True)
    yield case("stft", "zeros", tangled(signal), hann, n_fft=12, pad_mode="constant", grad=True)
    yield case("stft", "complex", rand_complex((20,)), None, n_fft=8, grad=True)
    yield error("stft", "shape", "short_signal", rand((4,)), None, n_fft=16)
    yield error("stft", "shape", "long_window", signal, hann, n_fft=8)
    spectra = rand_complex((2, 7, 6))
    yield case("istft", "plain", spectra, None, n_fft=12, grad=True)
    yield case("istft", "window", spectra, hann, n_fft=12, hop_length=5, length=22, grad=True)
    yield case("istft", "odd", turned((7, 5)), short, n_fft=13, normalized=True, grad=True)
    yield case("istft", "complex", spectra, short, n_fft=7, center=False, onesided=False, grad=True)
    yield error("istft", "numerical", "uncovered", spectra, hann, n_fft=12, center=False)
    yield error("istft", "shape", "bins", spectra, None, n_fft=16)
