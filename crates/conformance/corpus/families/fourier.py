"""The fourier family."""

from ..data import Cases


def cases() -> Cases:
    yield from ()
