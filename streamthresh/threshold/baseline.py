"""A remembered window, to tell a change in the mix of traffic from a change in the classes themselves."""

import math
from enum import Enum, auto

import msgspec
import numpy as np

from streamthresh.threshold.features import FEWEST_STRANGERS
from streamthresh.threshold.reading import Reading

_NOISE = 1.7  # the Kolmogorov-Smirnov bound that two samples of one population pass 99% of the time
_MISFIT = 0.1  # the part of a change that a mix may leave unexplained, since no side is of one class only
_RAREST = 0.01  # the share to assume for a class that an anchor found absent
_STRANGERS_SLACK = 0.03  # cross pairs are made of the traffic, so a new mix moves them a little


class Change(Enum):
    NOTHING = auto()
    MIX = auto()
    CLASSES = auto()


class Baseline(msgspec.Struct, frozen=True, array_like=True):
    """This is part of the stored state. It counts junk too: what passes for junk depends on the mix."""

    pairs: int
    strangers: int
    share: float
    risk: float
    curves: bytes  # three rows of float64: cuts, and how many pairs and how many strangers lay below each

    @classmethod
    def of(cls, reading: Reading, share: float, risk: float) -> "Baseline":
        cuts = reading.cuts[1:-1]  # the outer two are values of the sample, so rounding would decide a tie
        curves = np.array(
            [cuts, reading.sample.searchsorted(cuts), reading.strangers.searchsorted(cuts)], "<f8"
        )
        return cls(len(reading.sample), len(reading.strangers), share, risk, curves.tobytes())

    def compare(self, reading: Reading) -> tuple[Change, float]:
        """What changed, and the share of matches now if it was no more than the mix."""
        cuts, pairs_below, strangers_below = np.frombuffer(self.curves, "<f8").reshape(3, -1)
        if self.strangers >= FEWEST_STRANGERS and reading.has_strangers:
            # Strangers who come to look like matches leave the same window as a rush of true matches.
            shift = np.abs(_below(reading.strangers, cuts) - strangers_below / self.strangers).max()
            if shift > _noise(self.strangers, len(reading.strangers)) + _STRANGERS_SLACK:
                return Change.CLASSES, self.share
        old, new = pairs_below / self.pairs, _below(reading.sample, cuts)
        moved = (new - old)[np.abs(new - old).argmax()]
        noise = _noise(self.pairs, len(reading.sample))
        if abs(moved) < noise:
            return Change.NOTHING, self.share
        grown = self.share
        if moved < 0:  # the non-matches grew, so look from their end
            old, new, grown = 1 - old[::-1], 1 - new[::-1], 1 - grown
        grown = max(grown, _RAREST)
        # If only the mix moved, the grown class's outer half kept its shape, and grew the most.
        growth = float(np.interp(grown / 2, old, new)) / (grown / 2)
        surplus = np.concatenate([[0], new - growth * old, [1 - growth]])
        outgrown = (surplus - np.minimum.accumulate(surplus)).max()
        if outgrown >= noise / 2 + _MISFIT * abs(moved):
            return Change.CLASSES, self.share
        shrunk = 2 * (1 - float(np.interp((1 + grown) / 2, old, new)))  # twice its outer half
        return Change.MIX, 1 - shrunk if moved > 0 else shrunk


def _below(sample: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return sample.searchsorted(cuts) / len(sample)


def _noise(size: int, other_size: int) -> float:
    return _NOISE * math.sqrt(1 / size + 1 / other_size)
