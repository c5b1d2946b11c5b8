"""Labelled data as endless supplies of pairs, and the true errors of any threshold on them."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamthresh.encoder.examples import Identities

FEWEST_PER_CLASS = 300
MANY_IDENTITIES = 50
USABLE_ERROR = 0.2
_PAIRS_PER_CLASS = 100_000


class Population:
    """The distances of matches and of non-matches. Between two observed values, all are equally likely."""

    def __init__(self, name: str, matches: np.ndarray, non_matches: np.ndarray) -> None:
        self.name = name
        self.matches, self.non_matches = np.sort(matches), np.sort(non_matches)
        self.gap = float(np.median(non_matches) - np.median(matches))

    def draw(self, rng: Generator, count: int, share: float) -> np.ndarray:
        ranks = rng.random(count)
        low, high = (np.interp(ranks, _ranks(side), side) for side in (self.matches, self.non_matches))
        return np.where(rng.random(count) < share, low, high)

    def fmr(self, threshold: np.ndarray | float) -> np.ndarray:
        return np.interp(threshold, self.non_matches, _ranks(self.non_matches))

    def fnmr(self, threshold: np.ndarray | float) -> np.ndarray:
        return 1 - np.interp(threshold, self.matches, _ranks(self.matches))

    def error(self, threshold: np.ndarray | float) -> np.ndarray:
        return (self.fmr(threshold) + self.fnmr(threshold)) / 2

    @cached_property
    def best(self) -> float:
        return float(self.matches[self.error(self.matches).argmin()])

    def regret(self, threshold: np.ndarray | float) -> np.ndarray:
        """In points of balanced error."""
        return 100 * (self.error(threshold) - self.error(self.best))

    def moved(self, scale: float, shift: float) -> "Population":
        return Population(self.name, scale * self.matches + shift, scale * self.non_matches + shift)


class Encoder(NamedTuple):
    name: str
    identities: np.ndarray
    conditions: dict[str, np.ndarray]

    @property
    def has_many_identities(self) -> bool:
        return len(np.unique(self.identities)) >= MANY_IDENTITIES

    def pairs(
        self, rng: Generator, count: int, share: float, condition: str = "clean"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings (2, count, E), and each pair's subject: the identity of its first item."""
        items = self.conditions[condition].astype(np.float32)
        rows, _ = Identities(items, self.identities).pairs(rng, count, share)
        return items[rows], self.identities[rows[0]]

    def population(self, rng: Generator, condition: str = "clean") -> Population:
        sides = (self.pairs(rng, _PAIRS_PER_CLASS, share, condition)[0] for share in (1, 0))
        return Population(self.name, *(np.linalg.norm(a - b, axis=1).astype(float) for a, b in sides))


class Data(NamedTuple):
    score_sets: list[Population]
    encoders: list[Encoder]

    @classmethod
    def load(cls, folder: Path) -> "Data":
        score_sets, encoders = [], []
        for path in sorted(folder.glob("scores/*.npz")):
            with np.load(path) as arrays:
                scores, same = arrays["score"].astype(float), arrays["same"].astype(bool)
            if min(same.sum(), (~same).sum()) >= FEWEST_PER_CLASS:
                distances = scores * np.sign(scores[~same].mean() - scores[same].mean())
                score_sets.append(Population(path.stem, distances[same], distances[~same]))
        for path in sorted(folder.glob("embeddings/*.npz")):
            arrays = dict(np.load(path))
            encoders.append(Encoder(path.stem, arrays.pop("y"), arrays))
        return cls(score_sets, encoders)

    def populations(self, rng: Generator, most_error: float = 0.5) -> list[Population]:
        everything = self.score_sets + [encoder.population(rng) for encoder in self.encoders]
        return [each for each in everything if each.error(each.best) <= most_error]


def _ranks(side: np.ndarray) -> np.ndarray:
    return np.linspace(0, 1, len(side))
