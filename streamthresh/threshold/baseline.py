"""A remembered window, to tell a change in the mix of traffic from a change in the classes themselves."""

import math
from enum import Enum, auto

import msgspec
import numpy as np

from streamthresh.threshold.reading import Reading

_NOISE = 1.7  # the Kolmogorov-Smirnov bound that two samples of one population pass 99% of the time
_MISFIT = 0.1  # the part of a change that a mix may leave unexplained, since no side is of one class only


class Change(Enum):
    NOTHING = auto()
    MIX = auto()
    CLASSES = auto()


class Baseline(msgspec.Struct, frozen=True, array_like=True):
    """This is part of the stored state."""

    pairs: int
    risk: float
    share: float
    curves: bytes  # two rows of float64: the cuts, and the share of the window below each

    @classmethod
    def of(cls, reading: Reading, risk: float) -> "Baseline":
        curves = np.array([reading.cuts, reading.binned.below], "<f8")
        return cls(reading.binned.size, risk, reading.split.share, curves.tobytes())

    def compare(self, reading: Reading) -> Change:
        """If only the mix moved, the grown class's outer half kept its shape, and grew the most."""
        cuts, old = np.frombuffer(self.curves, "<f8").reshape(2, -1)
        new = np.interp(cuts, reading.cuts, reading.binned.below)
        moved = (new - old)[np.abs(new - old).argmax()]
        noise = _NOISE * math.sqrt(1 / self.pairs + 1 / reading.binned.size)
        if abs(moved) < noise:
            return Change.NOTHING
        share = self.share
        if moved < 0:  # the non-matches grew, so look from their end
            old, new, share = 1 - old[::-1], 1 - new[::-1], 1 - share
        growth = np.interp(share / 2, old, new) / (share / 2)
        surplus = np.concatenate([[0], new - growth * old, [1 - growth]])
        outgrown = (surplus - np.minimum.accumulate(surplus)).max()
        return Change.MIX if outgrown < noise / 2 + _MISFIT * abs(moved) else Change.CLASSES
