"""One window, read: its histogram, its mixture, and its split into two classes."""

from typing import NamedTuple

import numpy as np

from streamthresh.threshold.features import EDGES, FEWEST_STRANGERS, features
from streamthresh.threshold.histogram import Histogram, histogram
from streamthresh.threshold.junk import without_junk
from streamthresh.threshold.mixture import Mixture, fit_mixture
from streamthresh.threshold.splitter import SOFTNESS, Split, split
from streamthresh.updates import Estimated

_INTERVAL = (0.05, 0.95)


class Reading(NamedTuple):
    sample: np.ndarray  # sorted, with its junk
    strangers: np.ndarray  # likewise
    cuts: np.ndarray  # the histogram's edges as distances; every curve has one value per cut
    binned: Histogram
    mixture: Mixture
    split: Split

    @property
    def has_strangers(self) -> bool:
        return len(self.strangers) >= FEWEST_STRANGERS

    def at(self, threshold: float, curve: np.ndarray) -> float:
        return float(np.interp(threshold, self.cuts, curve))

    def cost(self, objective: str) -> np.ndarray:
        """The expected error of each cut."""
        weight = self.split.share if objective == "accuracy" else 0.5
        false_non_matches = weight * (1 - self.split.matches_below)
        cost: np.ndarray = false_non_matches + (1 - weight) * self.split.non_matches_below
        return cost

    def cheapest(self, cost: np.ndarray) -> float:
        """The middle of the lowest valley of `cost`. It never lands between two valleys."""
        lowest = int(cost.argmin())
        excess = (cost - cost[lowest]) / SOFTNESS
        valley = (excess > 4).cumsum()
        weights = np.exp(-excess) * (valley == valley[lowest])
        return self.binned.to_distance(weights @ self.binned.edges / weights.sum())

    def interval(self, threshold: float, cost: np.ndarray) -> tuple[float, float]:
        """Where the best threshold probably lies: the range for balanced error, moved to suit `cost`."""
        shift = self.cheapest(cost) - self.cheapest(self.split.error)
        low, high = (shift + np.interp(_INTERVAL, self.split.best_below, self.cuts)).tolist()
        return min(low, threshold), max(high, threshold)

    def rates(self, threshold: float) -> Estimated:
        fmr = self.at(threshold, self.split.non_matches_below)
        return Estimated(self.split.share, fmr, 1 - self.at(threshold, self.split.matches_below))


def read(sample: np.ndarray, strangers: np.ndarray, start: Mixture | None) -> Reading | None:
    """`sample` is sorted. None if nearly all of the window is one value."""
    if (binned := histogram(without_junk(sample), EDGES)) is None:
        return None
    mixture = fit_mixture(binned, start, tolerance=1e-3, steps=20)
    cuts = binned.origin + binned.span * binned.edges
    strangers = np.sort(strangers)
    found = split(*features(binned, mixture, without_junk(strangers)))
    return Reading(sample, strangers, cuts, binned, mixture, found)
