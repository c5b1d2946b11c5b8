"""Labelled pairs as an endless supply of traffic, and the true errors of any threshold on them.

A match is always near: similarities are negated. Errors are balanced errors, in points.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

HOPELESS = 30  # A matcher whose best threshold errs this much has no threshold worth finding.

Thresholds = np.ndarray | float


class Truth(ABC):
    """What the labels say about the traffic of one moment."""

    cuts: np.ndarray  # the thresholds among which the best is sought

    @abstractmethod
    def fmr(self, threshold: Thresholds) -> np.ndarray: ...

    @abstractmethod
    def recall(self, threshold: Thresholds) -> np.ndarray: ...

    def error(self, threshold: Thresholds) -> np.ndarray:
        return 50 * (self.fmr(threshold) + 1 - self.recall(threshold))

    def regret(self, threshold: Thresholds) -> np.ndarray:
        return self.error(threshold) - self.least_error

    @cached_property
    def best_cut(self) -> float:
        return float(self.cuts[self.error(self.cuts).argmin()])

    @cached_property
    def least_error(self) -> float:
        return float(self.error(self.best_cut))


@dataclass(eq=False)
class Population(Truth):
    """All the pairs that a stream might send at one moment."""

    distance: np.ndarray
    same: np.ndarray
    sign: int = 1  # -1 if the matcher gives similarities
    vectors: np.ndarray | None = None
    rows: np.ndarray | None = None  # of `vectors`, two per pair
    subject: np.ndarray | None = None
    runners_up: np.ndarray | None = None

    @classmethod
    def of_embeddings(cls, vectors: np.ndarray, rows: np.ndarray, identities: np.ndarray) -> "Population":
        """The vectors are rounded as they will be sent, so that both sides see the same distances."""
        vectors, (first, second) = vectors.astype(np.float16), rows.T
        distance = np.linalg.norm(vectors[first].astype(float) - vectors[second], axis=1)
        same = identities[first] == identities[second]
        return cls(distance, same, vectors=vectors, rows=rows, subject=identities[second])

    @cached_property
    def matches(self) -> np.ndarray:
        return np.sort(self.distance[self.same])

    @cached_property
    def non_matches(self) -> np.ndarray:
        return np.sort(self.distance[~self.same])

    @cached_property
    def gap(self) -> float:
        """The distance between the two classes' medians."""
        return float(np.median(self.non_matches) - np.median(self.matches))

    @cached_property
    def cuts(self) -> np.ndarray:
        return self._cuts(1000)

    @cached_property
    def fine_cuts(self) -> np.ndarray:
        return self._cuts(2000)

    def _cuts(self, steps: int) -> np.ndarray:
        return np.nextafter(np.quantile(self.matches, np.linspace(0, 1, steps + 1), method="nearest"), np.inf)

    def fmr(self, threshold: Thresholds) -> np.ndarray:
        return self.non_matches.searchsorted(threshold) / len(self.non_matches)

    def recall(self, threshold: Thresholds) -> np.ndarray:
        return self.matches.searchsorted(threshold) / len(self.matches)

    def precision(self, threshold: Thresholds) -> np.ndarray:
        wrong = self.non_matches.searchsorted(threshold)
        return 1 - wrong / np.maximum(wrong + self.matches.searchsorted(threshold), 1)

    def choose(self, rng: Generator, count: int, share: float | None) -> np.ndarray:
        """The indices of random pairs. With no `share`, matches are as common as they are here."""
        if share is None:
            return rng.integers(len(self.same), size=count)
        is_match = rng.random(count) < share
        matches, non_matches = (rng.choice(np.flatnonzero(side), count) for side in (self.same, ~self.same))
        return np.where(is_match, matches, non_matches)

    def draw(self, rng: Generator, count: int, share: float) -> np.ndarray:
        return self.distance[self.choose(rng, count, share)]

    def moved(self, scale: float, shift: float = 0) -> "Population":
        return Population(scale * self.distance + shift, self.same)

    def placed(self, middle: float, gap: float) -> "Population":
        """The same matcher in other units: the classes' medians lie `gap` apart, around `middle`."""
        centre = (np.median(self.matches) + np.median(self.non_matches)) / 2
        return Population(middle + gap * (self.distance - centre) / self.gap, self.same)


@dataclass(eq=False)
class Blend(Truth):
    """A drift under way: this `share` of the pairs already come from `after`."""

    before: Population
    after: Population
    share: float

    @cached_property
    def cuts(self) -> np.ndarray:
        return np.concatenate([self.before.fine_cuts, self.after.fine_cuts])

    def fmr(self, threshold: Thresholds) -> np.ndarray:
        return (1 - self.share) * self.before.fmr(threshold) + self.share * self.after.fmr(threshold)

    def recall(self, threshold: Thresholds) -> np.ndarray:
        return (1 - self.share) * self.before.recall(threshold) + self.share * self.after.recall(threshold)
