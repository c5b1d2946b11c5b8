"""One key and model: its pace, and its bookkeeping. What a window means is for the method to say.

Invariants:
- Everything happens at fixed pair counts, so no batching of the same pairs changes an update.
- `history` and `state` are all there is. The rest is rebuilt from them, so a restored stream continues
  exactly as an unbroken one.
- An event on which the estimator fails leaves both as they were.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamthresh.errors import Cause, Refusal
from streamthresh.events import Review
from streamthresh.options import Metric, Options
from streamthresh.threshold import auto, drift, valley
from streamthresh.threshold.evidence import LARGEST, Evidence
from streamthresh.threshold.history import REFERENCES, REVIEWS, History
from streamthresh.threshold.method import Method, Terms
from streamthresh.threshold.publishing import Occasion, publish
from streamthresh.threshold.reviews import Cut
from streamthresh.threshold.state import Source, State
from streamthresh.updates import StreamId, Update

_METHODS: dict[str, Method] = {"auto": auto, "valley": valley}
_REVIEWS_PER_REFIT = 50


class Pairs(NamedTuple):
    """N pairs, in the stream's own units."""

    scores: np.ndarray
    embeddings: np.ndarray | None = None  # (2, N, E)
    subjects: np.ndarray | None = None  # the codes that go with embeddings
    runners_up: np.ndarray | None = None  # (N, K)

    def part(self, rows: slice) -> "Pairs":
        scores, embeddings, subjects, runners_up = self
        return Pairs(
            scores[rows],
            None if embeddings is None else embeddings[:, rows],
            None if subjects is None else subjects[rows],
            None if runners_up is None else runners_up[rows],
        )


class Stream:
    """With `whole_file` it has no window and no pace, and publishes only when `refit` is called."""

    __slots__ = ("_due", "_watch", "history", "id", "last_ts", "options", "sign", "state")

    def __init__(self, id: StreamId, state: State, options: Options, whole_file: bool = False) -> None:
        self.id = id
        self.state = state
        self.options = state.own(options)
        self.sign = state.sign
        self.last_ts: int | None = None
        self._open_history(whole_file)

    @property
    def pairs_seen(self) -> int:
        return self.history.distances.count

    @property
    def latest(self) -> Update | None:
        return self.state.latest

    @property
    def threshold(self) -> float | None:
        """The threshold in force."""
        return self.options.fallback if self.latest is None else self.latest.threshold

    def adopt(self, dimension: int, metric: Metric, source: Source) -> None:
        """Fixes what the stream's embeddings look like, from the first of them."""
        if self.state.dimension is None:
            self.history.start_cross_pairs(dimension)
        self.state = replace(self.state, dimension=dimension, metric=metric, source=source)

    def add_one(self, score: float, ts: int | None) -> Sequence[Update]:
        """`add` for a single score, without the cost of an array."""
        tape = self.history.distances
        if tape.count + 1 >= self._due:
            return self.add(Pairs(np.array([score])), ts)
        tape.append(self.sign * score)
        return ()

    def add(self, pairs: Pairs, ts: int | None) -> Sequence[Update]:
        """Raises `Refusal` if the estimator fails."""
        size, self._due = len(pairs.scores), self.next_stop()
        if self.pairs_seen + size < self._due:
            self._record(pairs)
            return ()
        updates: list[Update] = []
        with self._undone_on_error(size):
            done = 0
            while done < size:
                part = slice(done, done + self._due - self.pairs_seen)
                self._record(pairs.part(part))
                if (done := part.stop) <= size:
                    updates += self._step(ts)
                    self._due = self.next_stop()
        return updates

    def add_references(self, scores: np.ndarray) -> None:
        self.history.add_references(self.sign * scores)

    def add_review(self, review: Review, score: float, ts: int | None) -> Sequence[Update]:
        """Reviews have a pace of their own, so that a queue that is worked off at night counts by morning."""
        with self._undone_on_error(1):
            self.history.add_review(review, self.sign * score)
            is_due = self.history.tapes[REVIEWS].count % _REVIEWS_PER_REFIT == 0
            return (self.refit(ts),) if is_due and not self.history.whole_file else ()

    def refit(self, ts: int | None, drifted: bool = False, order: str | None = None) -> Update:
        evidence = self._evidence(self.pairs_seen)
        memory, findings = _METHODS[self.options.method].step(self.state.memory, evidence, self._terms())
        occasion = Occasion(self.id, self.pairs_seen, evidence.size, ts, drifted, order, evidence.reviews)
        self.state = publish(replace(self.state, memory=memory), findings, occasion, self.options)
        assert self.state.latest is not None
        return self.state.latest

    def pin(self, threshold: float | None, ts: int | None = None) -> Update:
        with self._undone_on_error(0):
            self.state = replace(self.state, pinned=None if threshold is None else float(threshold))
            return self.refit(ts, order="unpin" if threshold is None else "pin")

    def unpin(self, ts: int | None = None) -> Update:
        return self.pin(None, ts)

    def reset(self, ts: int | None = None) -> Update:
        self._empty()
        state = self.state.afresh(vouched=self.state.basis == "anchor")
        self.state = replace(state, cut=Cut(self.pairs_seen, ts))
        return self.refit(ts, order="reset")

    def expire(self) -> None:
        """Drops every distance and embedding. The stream keeps its `seq`, its threshold and its baseline."""
        self._conclude(self.pairs_seen, drifted=False)
        self._empty()

    def inspect(self, bins: int = 40) -> dict[str, Any]:
        """The window's histogram, without its outermost thousandths, and the last update."""
        start = self._window_start(self.pairs_seen)
        scores = self.sign * self.history.window(start, self.pairs_seen).clip(-LARGEST, LARGEST)
        counts, edges = np.zeros(0, int), np.zeros(0)
        if len(scores):
            low, high = np.quantile(scores, [0.001, 0.999], method="nearest")
            edges = np.unique(np.linspace(low, high, bins + 1))
            edges = edges if len(edges) > 1 else edges.repeat(2)
            counts, _ = np.histogram(scores, edges)
        return {
            "key": self.id.key,
            "model": self.id.model,
            "pairs_seen": self.pairs_seen,
            "window": self.pairs_seen - start,
            "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
            "latest": msgspec.to_builtins(self.latest),
        }

    def _open_history(self, whole_file: bool) -> None:
        self.history = History(self.options, self.state.emptied_at, whole_file)
        self._watch: drift.DriftWatch | None = None
        self._due = 0  # `add_one` has nothing to do before this pair count
        if self.state.dimension is not None:
            self.history.start_cross_pairs(self.state.dimension)

    def _empty(self) -> None:
        now = self.pairs_seen
        self.state = replace(self.state, regime_start=now, watched_since=now, emptied_at=now)
        self._open_history(self.history.whole_file)

    def _record(self, pairs: Pairs) -> None:
        history, metric = self.history, self.state.metric
        if history.cross_pairs and metric and pairs.embeddings is not None and pairs.subjects is not None:
            history.cross_pairs.add(pairs.embeddings, pairs.subjects, metric, self.pairs_seen)
        if pairs.runners_up is not None:
            history.add_rankings(self.sign * pairs.scores, self.sign * pairs.runners_up)
        history.distances.extend(self.sign * pairs.scores)

    def next_stop(self) -> int:
        """The pair count at which the stream next does anything but record."""
        if self.history.whole_file:
            return sys.maxsize
        count, refit_every = self.pairs_seen, self.options.refit_every
        return count + min(drift.CHECK_EVERY - count % drift.CHECK_EVERY, refit_every - count % refit_every)

    def _step(self, ts: int | None) -> Sequence[Update]:
        drifted = self.pairs_seen % drift.CHECK_EVERY == 0 and self._cut_on_drift(ts)
        return (
            (self.refit(ts, drifted),) if drifted or self.pairs_seen % self.options.refit_every == 0 else ()
        )

    def _cut_on_drift(self, ts: int | None) -> bool:
        position, of_references = self._change_in_pairs(), self._change_in_references()
        if of_references is not None:
            position = max(position or self.state.watched_since, of_references)
        if position is None:
            return False
        self._conclude(position, drifted=True)
        self._watch = None
        self.state = replace(
            self.state,
            regime_start=position,
            watched_since=position,
            references_start=of_references or self.state.references_start,
            cut=Cut(self.pairs_seen, ts),
        )
        return True

    def _change_in_pairs(self) -> int | None:
        if self.pairs_seen - self.state.watched_since > drift.MEMORY:
            self.state = replace(self.state, watched_since=self.pairs_seen - drift.OVERLAP)
        since = self.state.watched_since
        if self.pairs_seen - since < drift.CHECK_EVERY:
            return None
        if self._watch is None or self._watch.since != since:
            self._watch = drift.DriftWatch(self.history.distances, since)
        return self._watch.change_point()

    def _change_in_references(self) -> int | None:
        if (tape := self.history.tapes.get(REFERENCES)) is None:
            return None
        recent = tape.read(tape.count - drift.MEMORY)
        recent = recent[recent[:, 0] >= max(self.state.references_start, self.state.memory.classes_since)]
        are_new = len(recent) and recent[-1, 0] >= self.pairs_seen - drift.CHECK_EVERY
        return drift.references_change_point(recent) if are_new else None

    def _conclude(self, stop: int, drifted: bool) -> None:
        method = _METHODS[self.options.method]
        memory = method.conclude(self.state.memory, self._evidence(stop), self._terms(), drifted)
        self.state = replace(self.state, memory=memory)

    def _window_start(self, stop: int) -> int:
        if self.history.whole_file:
            return 0
        return min(
            max(self.state.regime_start, stop - self.options.window, self.history.distances.first), stop
        )

    def _evidence(self, stop: int) -> Evidence:
        return self.history.evidence(self._window_start(stop), stop, self.state)

    def _terms(self) -> Terms:
        thresholds = (self.state.threshold, self.options.anchor)
        in_force, anchor = (None if each is None else self.sign * each for each in thresholds)
        return Terms(self.options, in_force, anchor, self.state.basis)

    @contextmanager
    def _undone_on_error(self, pairs: int) -> Iterator[None]:
        state = self.state
        try:
            with self.history.undone_on_error(pairs):
                yield
        except Exception as error:
            self.state, self._watch, self._due = state, None, 0
            raise Refusal(Cause.ESTIMATOR_FAILED, f"the estimator failed: {error!r}") from error
