"""The layers family: activations, losses, recurrent nets and the ops for vision and audio."""

from collections.abc import Iterator

from ... import singular_oracle
from ...case import Solution
from ...oracle import solve
from . import activations, images, losses, recurrent, windows


def solutions() -> Iterator[Solution]:
    for part in (activations, losses, windows, images, recurrent):
        yield from map(solve, part.cases())
    for points in (activations.points(), losses.points(), windows.points(), images.points()):
        yield from map(singular_oracle.solve, points)
