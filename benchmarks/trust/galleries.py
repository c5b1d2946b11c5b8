"""Populations whose pairs are the results of searches. A match is a result of the query's own identity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.trust.data import MANY_IDENTITIES, Data, unit_length
from benchmarks.trust.population import Population

_GALLERIES = 4
_RESULTS = 5
_MOST_STORED = 5  # items of one identity
_FEWEST_AGEING_IDENTITIES = 25


class Collection(NamedTuple):
    """Things to search among."""

    name: str
    vectors: np.ndarray
    identities: np.ndarray
    stored: np.ndarray  # Which rows may be in a gallery. If none are marked, each search marks its own.

    def search(self, rng: Generator, enrolled: float, keep: int = 1) -> Population:
        """Each query with its `keep` nearest identities, in galleries that hold a share of the identities."""
        x, y = self.vectors.astype(np.float16).astype(np.float32), self.identities
        stored = self.stored if self.stored.any() else _half_of_each_identity(y, rng)
        queries, people = np.flatnonzero(~stored), np.unique(y[stored])
        rows, runners_up = [], []
        for _ in range(_GALLERIES):
            chosen = rng.permutation(people)[: round(enrolled * len(people))]
            gallery = np.flatnonzero(stored & np.isin(y, chosen))
            squares = (x[queries] ** 2).sum(1)[:, None] + (x[gallery] ** 2).sum(1)
            squares -= 2 * x[queries] @ x[gallery].T
            found, distances = [], []
            for _ in range(_RESULTS):
                found.append(gallery[squares.argmin(1)])
                distances.append(np.sqrt(squares.min(1).clip(0)))
                squares[y[gallery] == y[found[-1], None]] = np.inf
            rows += [np.column_stack([queries, results]) for results in found[:keep]]
            runners_up.append(np.column_stack(distances[1:]))
        population = Population.of_embeddings(x, np.concatenate(rows), y)
        if keep == 1:
            population.runners_up = np.maximum(np.concatenate(runners_up), population.distance[:, None])
        return population


def collections(data: Data) -> Iterator[Collection]:
    for path in data.files("texts"):
        file = dict(np.load(path))
        yield Collection(path.stem, file["x"].astype(float), file["y"], file["side"] == 1)
    for path in data.files("embeddings"):
        file = dict(np.load(path))
        if len(set(file["y"])) > MANY_IDENTITIES:
            yield Collection(
                path.stem, file["clean"].astype(float), file["y"], np.zeros_like(file["y"], bool)
            )
    for path in data.files("periods"):
        file = dict(np.load(path))
        if len(set(file["y"])) > _FEWEST_AGEING_IDENTITIES:
            x, y, enrolled = (file[name][file["period"] <= 1] for name in ("x", "y", "enrolled"))
            yield Collection(path.stem, unit_length(x.astype(float)), y, enrolled)


def _half_of_each_identity(y: np.ndarray, rng: Generator) -> np.ndarray:
    order = rng.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    place = np.empty(len(y), int)  # of each item among those of its identity
    place[order] = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    halves = (np.bincount(y) + rng.integers(2, size=y.max() + 1)) // 2
    return place < np.minimum(halves, _MOST_STORED)[y]
