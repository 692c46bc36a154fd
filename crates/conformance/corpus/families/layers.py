"""The layers family."""

from ..data import Cases


def cases() -> Cases:
    yield from ()
