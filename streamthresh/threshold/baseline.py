"""A remembered window, to tell a change in the mix of traffic from a change in the classes themselves."""

import math
from enum import Enum, auto

import msgspec
import numpy as np

from streamthresh.threshold.features import EDGES
from streamthresh.threshold.reading import Reading

_NOISE = 1.7  # the Kolmogorov-Smirnov bound that two samples of one population pass 99% of the time
_MISFIT = 0.1  # the part of a change that a mix may leave unexplained, since no side is of one class only
_STRANGERS_SLACK = 0.03  # cross pairs are made of the traffic, so a new mix moves them a little


class Change(Enum):
    NOTHING = auto()
    MIX = auto()
    CLASSES = auto()


class Baseline(msgspec.Struct, frozen=True, array_like=True):
    """This is part of the stored state."""

    pairs: int
    share: float
    strangers: int
    curves: bytes  # rows of float64: the cuts, and the shares of the window and of any strangers below each

    @classmethod
    def of(cls, reading: Reading) -> "Baseline":
        rows = [reading.cuts, reading.binned.below, reading.strangers_below]
        curves = np.array([row for row in rows if row is not None], "<f8").tobytes()
        return cls(reading.binned.size, reading.split.share, reading.strangers, curves)

    def compare(self, reading: Reading) -> Change:
        """If only the mix moved, the grown class's outer half kept its shape, and grew the most."""
        cuts, old, *old_strangers = np.frombuffer(self.curves, "<f8").reshape(-1, EDGES)
        if old_strangers and reading.strangers_below is not None:
            # Strangers who come to look like matches leave the same window as a rush of true matches.
            shift = np.abs(np.interp(cuts, reading.cuts, reading.strangers_below) - old_strangers[0]).max()
            if shift > _noise(self.strangers, reading.strangers) + _STRANGERS_SLACK:
                return Change.CLASSES
        new = np.interp(cuts, reading.cuts, reading.binned.below)
        moved = (new - old)[np.abs(new - old).argmax()]
        noise = _noise(self.pairs, reading.binned.size)
        if abs(moved) < noise:
            return Change.NOTHING
        share = self.share
        if moved < 0:  # the non-matches grew, so look from their end
            old, new, share = 1 - old[::-1], 1 - new[::-1], 1 - share
        growth = np.interp(share / 2, old, new) / (share / 2)
        surplus = np.concatenate([[0], new - growth * old, [1 - growth]])
        outgrown = (surplus - np.minimum.accumulate(surplus)).max()
        return Change.MIX if outgrown < noise / 2 + _MISFIT * abs(moved) else Change.CLASSES


def _noise(size: int, other_size: int) -> float:
    return _NOISE * math.sqrt(1 / size + 1 / other_size)
