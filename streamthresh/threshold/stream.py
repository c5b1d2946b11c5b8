"""One key and model: its window, its pace, and the updates that it publishes.

Invariants:
- Everything happens at fixed pair counts, so no batching of the same pairs changes an update.
- The tapes and `state` are all there is. The rest is rebuilt from them, so a restored stream continues
  exactly as an unbroken one.
- The estimator moves a threshold only with status `ok`.
"""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamthresh.options import Metric, Options
from streamthresh.threshold import auto, drift, false_matches, valley
from streamthresh.threshold.findings import Findings
from streamthresh.threshold.guards import guarded
from streamthresh.threshold.junk import without_bursts
from streamthresh.threshold.mixture import Mixture
from streamthresh.threshold.reading import read
from streamthresh.threshold.state import Source, State
from streamthresh.threshold.strangers import Strangers, Subjects, subject_codes
from streamthresh.threshold.tape import Tape
from streamthresh.threshold.window import WindowSampler
from streamthresh.updates import Component, Estimated, Reason, Status, StreamId, Update

_LARGEST = 1e100  # beyond this a score is only "huge", and sums of squares stay finite
_MATURE_PAIRS = 750  # `auto` takes less risk on a younger window


class Stream:
    __slots__ = (
        "_due",
        "_sampler",
        "_watch",
        "id",
        "last_ts",
        "options",
        "sign",
        "state",
        "strangers",
        "tape",
    )

    def __init__(self, id: StreamId, state: State, options: Options) -> None:
        self.id = id
        self.state = state
        self.options = options
        self.sign = 1.0 if state.match_when == "below" else -1.0  # turns a score into a distance, and back
        self.last_ts: int | None = None
        self._due = 0  # `add_one` has nothing to do before this pair count
        self._open_tapes()

    @property
    def pairs_seen(self) -> int:
        return self.tape.count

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
            self._open_ring(dimension)
        self._change(dimension=dimension, metric=metric, source=source)

    def add_one(self, score: float, ts: int | None) -> Sequence[Update]:
        """`add` for a single score, without the cost of an array."""
        tape = self.tape
        tape.append(self.sign * score)
        return self._step(ts) if tape.count >= self._due else ()

    def add(
        self,
        scores: np.ndarray,
        ts: int | None,
        embeddings: np.ndarray | None = None,
        subjects: Subjects = None,
    ) -> list[Update]:
        updates: list[Update] = []
        done, codes = 0, None if embeddings is None else subject_codes(subjects, len(scores))
        while done < len(scores):
            part = slice(done, done + self._next_stop() - self.tape.count)
            if embeddings is not None and codes is not None:
                self._cross(embeddings[:, part], codes[part])
            self.tape.extend(self.sign * scores[part])
            done = part.stop
            if done <= len(scores):
                updates += self._step(ts)
        return updates

    def add_references(self, scores: np.ndarray) -> None:
        self.strangers.add_references(self.sign * scores, self.pairs_seen)

    def refit(self, ts: int | None, drifted: bool = False, order: str | None = None) -> Update:
        findings = self._assess()
        state = self.state
        wanted = state.threshold if findings.threshold is None else self.sign * findings.threshold
        since_update = self.pairs_seen - (state.latest.pairs_seen if state.latest else 0)
        threshold = None if wanted is None else guarded(wanted, state.threshold, since_update, self.options)
        explained = findings.reason in (None, Reason.MIX_SHIFT)
        self._change(
            threshold=threshold, stale=(state.stale or drifted or findings.changed) and not explained
        )
        update = self._describe(findings, ts, drift=drifted, limited=threshold != wanted, order=order)
        self._change(latest=update)
        return update

    def pin(self, threshold: float, ts: int | None = None) -> Update:
        self._change(pinned=float(threshold))
        return self.refit(ts, order="pin")

    def unpin(self, ts: int | None = None) -> Update:
        self._change(pinned=None)
        return self.refit(ts, order="unpin")

    def reset(self, ts: int | None = None) -> Update:
        self.expire()
        self._change(memory=msgspec.structs.replace(self.state.memory, baseline=None))
        return self.refit(ts, order="reset")

    def expire(self) -> None:
        """Drops every distance and embedding. The stream keeps its `seq` and its threshold."""
        self._cut(self.pairs_seen)
        self._change(emptied_at=self.pairs_seen)
        self._open_tapes()

    def inspect(self, bins: int = 40) -> dict[str, Any]:
        """The window's histogram, without its outermost thousandths, and the last update."""
        scores = self.sign * self._window()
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
            "window": self._window_size(),
            "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
            "latest": msgspec.to_builtins(self.latest),
        }

    def _open_tapes(self) -> None:
        capacity = max(self.options.window, drift.MEMORY + drift.CHECK_EVERY)
        self.tape = Tape(capacity, origin=self.state.emptied_at)
        self.strangers = Strangers(self.options)
        self._sampler = WindowSampler(self.tape)
        self._watch: drift.DriftWatch | None = None
        if self.state.dimension is not None:
            self._open_ring(self.state.dimension)

    def _open_ring(self, dimension: int) -> None:
        if self.options.cross_pairs and self.options.method == "auto":
            self.strangers.open_ring(dimension)

    def _cross(self, embeddings: np.ndarray, subjects: np.ndarray) -> None:
        if self.strangers.embeddings is not None and self.state.metric is not None:
            self.strangers.add_cross_pairs(embeddings, subjects, self.state.metric, self.pairs_seen)

    def _next_stop(self) -> int:
        count, refit_every = self.tape.count, self.options.refit_every
        return count + min(drift.CHECK_EVERY - count % drift.CHECK_EVERY, refit_every - count % refit_every)

    def _step(self, ts: int | None) -> Sequence[Update]:
        count, self._due = self.tape.count, self._next_stop()
        drifted = count % drift.CHECK_EVERY == 0 and self._detect_drift()
        return (self.refit(ts, drifted),) if drifted or count % self.options.refit_every == 0 else ()

    def _detect_drift(self) -> bool:
        if self.pairs_seen - self.state.watched_since > drift.MEMORY:
            self._change(watched_since=self.pairs_seen - drift.OVERLAP)
        since = self.state.watched_since
        if self.pairs_seen - since < drift.CHECK_EVERY:
            return False
        if self._watch is None or self._watch.since != since:
            self._watch = drift.DriftWatch(self.tape, since)
        if (change_point := self._watch.change_point()) is not None:
            self._cut(change_point)
        return change_point is not None

    def _cut(self, position: int) -> None:
        self._change(regime_start=position, watched_since=position, mixture=None)

    def _window_start(self) -> int:
        return max(self.state.regime_start, self.pairs_seen - self.options.window, self.tape.first)

    def _window_size(self) -> int:
        return self.pairs_seen - self._window_start()

    def _maturity(self) -> float:
        return min(self._window_size() / min(_MATURE_PAIRS, self.options.window), 1)

    def _window(self) -> np.ndarray:
        return self._sampler.since(self._window_start()).clip(-_LARGEST, _LARGEST)

    def _sample(self) -> np.ndarray:
        """What a method fits, sorted."""
        return np.sort(without_bursts(self._window()))

    def _assess(self) -> Findings:
        state, options = self.state, self.options
        size = self._window_size()
        if size < options.min_pairs:
            return Findings(reason=Reason.TOO_FEW_PAIRS)
        # EM keeps to the optimum that it first found, so it starts afresh once half of the window is new.
        start = state.mixture if 2 * (self.pairs_seen - state.cold_fit_at) < size else None
        findings = valley.assess(self._sample(), start) if options.method == "valley" else self._auto(start)
        self._change(mixture=findings.mixture, cold_fit_at=state.cold_fit_at if start else self.pairs_seen)
        return findings

    def _auto(self, start: Mixture | None) -> Findings:
        state, options = self.state, self.options
        strangers = self.strangers.since(state.regime_start).clip(-_LARGEST, _LARGEST)
        if (reading := read(self._sample(), strangers, start)) is None:
            return Findings(reason=Reason.POOR_SEPARATION, changed=state.threshold is not None)
        current, anchor = (None if t is None else self.sign * t for t in (state.threshold, options.anchor))
        if options.target_fmr is not None:
            return false_matches.decide(
                reading, strangers, current, anchor, self.strangers.anonymous, options
            )
        findings, memory = auto.decide(reading, current, anchor, state.memory, self._maturity(), options)
        self._change(memory=memory)
        return findings

    def _describe(self, findings: Findings, ts: int | None, **flags: Any) -> Update:
        state, sign = self.state, self.sign
        threshold, reason = state.threshold, findings.reason
        if state.pinned is not None:
            threshold, reason, flags["limited"] = state.pinned, Reason.PINNED, False
        status: Status = (
            "ok" if reason is None else "warming_up" if reason is Reason.TOO_FEW_PAIRS else "holding"
        )
        components: tuple[Component, ...] = ()
        interval, estimated = None, Estimated()
        if findings.interval is not None:
            low, high = sorted(sign * end for end in findings.interval)
            interval = low, high
        if (mixture := findings.mixture) is not None:
            components = (
                Component(mixture.weight, sign * mixture.low_mean, mixture.low_std),
                Component(1 - mixture.weight, sign * mixture.high_mean, mixture.high_std),
            )
        if findings.rates is not None and threshold is not None:
            estimated = findings.rates(sign * threshold)
        return Update(
            key=self.id.key,
            model=self.id.model,
            seq=state.latest.seq + 1 if state.latest else 1,
            pairs_seen=self.pairs_seen,
            ts=ts,
            status=status,
            reason=reason and reason.value,
            threshold=threshold,
            match_when=state.match_when,
            metric=state.metric,
            method=self.options.method,
            objective=self.options.objective,
            window=self._window_size(),
            interval=interval,
            estimated=estimated,
            stale=state.stale and state.pinned is None,
            components=components,
            **flags,
        )

    def _change(self, **changes: Any) -> None:
        self.state = msgspec.structs.replace(self.state, **changes)


class WholeStream(Stream):
    """A stream with no window and no pace, for fitting a whole file at once, whatever its order."""

    __slots__ = ()

    def __init__(self, id: StreamId, state: State, options: Options) -> None:
        super().__init__(id, state, options)
        self.tape.capacity = self.strangers.distances.capacity = sys.maxsize

    def _step(self, ts: int | None) -> Sequence[Update]:
        return ()

    def _next_stop(self) -> int:
        return self.pairs_seen + drift.CHECK_EVERY

    def _window_start(self) -> int:
        return 0

    def _maturity(self) -> float:
        return 1

    def _sample(self) -> np.ndarray:
        return np.sort(self.tape.read()).clip(-_LARGEST, _LARGEST)
