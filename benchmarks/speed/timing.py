"""How a row of the table is measured."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

ROUNDS = 5


class Row(NamedTuple):
    work: str
    baseline: str
    ours: float
    theirs: float
    unit: str
    ratio: float
    target: str
    met: bool | None  # None where the row is only reported


def interleaved(*contenders: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """Each contender's median figure. They take turns, and a first round warms up and is not counted."""
    figures = [[measure() for measure in contenders] for _ in range(1 + rounds)]
    return [statistics.median(column) for column in zip(*figures[1:], strict=True)]
