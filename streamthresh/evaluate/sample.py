"""A random sample of a stream's pairs in bounded memory. It needs no range for the scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamthresh.files.labels import MATCH, NON_MATCH, UNLABELLED
from streamthresh.options import Method

METHODS: tuple[Method, ...] = ("auto", "valley")
# `score` is negated for similarities, so that a match is always low. Each method's field is its verdict.
PAIR = np.dtype([("position", "i8"), ("score", "f8"), ("label", "i1"), *((name, "?") for name in METHODS)])
Pairs = NDArray[Any]


class Sample:
    """Keeps every pair while there is room, and then thins the most numerous label first."""

    def __init__(self) -> None:
        self.seen = dict.fromkeys((MATCH, NON_MATCH, UNLABELLED), 0)
        self._rates = dict.fromkeys(self.seen, 1.0)
        self._sizes = dict.fromkeys(self.seen, 0)
        self._chunks: dict[int, list[Pairs]] = {label: [] for label in self.seen}
        self._random = np.random.default_rng(0)

    @property
    def is_whole(self) -> bool:
        return self._sizes == self.seen

    def add(self, pairs: Pairs) -> None:
        for label, rate in self._rates.items():
            chunk = pairs[pairs["label"] == label]
            self.seen[label] += len(chunk)
            self._keep(label, chunk, rate)

    def shrink_to(self, capacity: int) -> None:
        while sum(self._sizes.values()) > capacity:
            label = max(self._sizes, key=self._sizes.__getitem__)
            kept = np.concatenate(self._chunks[label])
            self._chunks[label], self._sizes[label] = [], 0
            self._rates[label] /= 2
            self._keep(label, kept, 0.5)

    def pairs(self) -> Pairs:
        """The kept pairs in their order of arrival."""
        pairs = np.concatenate([np.empty(0, PAIR), *(c for chunks in self._chunks.values() for c in chunks)])
        return pairs[pairs["position"].argsort()]

    def weights(self, pairs: Pairs) -> NDArray[np.float64]:
        """How many of the stream's pairs each of these stands for."""
        weights = np.ones(len(pairs))
        for label, size in self._sizes.items():
            weights[pairs["label"] == label] = self.seen[label] / max(size, 1)
        return weights

    def _keep(self, label: int, chunk: Pairs, rate: float) -> None:
        if rate < 1:
            chunk = chunk[self._random.random(len(chunk)) < rate]
        if len(chunk):
            self._chunks[label].append(chunk)
            self._sizes[label] += len(chunk)
