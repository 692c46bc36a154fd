"""The array API standard's further functions, and their neighbours in PyTorch."""

from collections.abc import Iterator

from ... import oracle, singular_oracle
from ...case import Solution
from . import elementwise, moves, statistics
from . import ops as ops


def solutions() -> Iterator[Solution]:
    for part in (elementwise, moves, statistics):
        yield from map(oracle.solve, part.cases())
    for points in (elementwise.points(), statistics.points()):
        yield from map(singular_oracle.solve, points)
