"""Cheap checks of a file against its own labels: their spelling, their order, the scores' direction."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamthresh.evaluate.roc import separation
from streamthresh.evaluate.summary import stream_name
from streamthresh.events import Event
from streamthresh.files.labels import MATCH, NON_MATCH, UNLABELLED, read_labels
from streamthresh.files.text import counted, quoted
from streamthresh.updates import StreamId

_KEPT_SCORES = 200
_SHOWN_LINES = 10


class _Labels:
    """One stream's labels so far. Lists are indexed by label."""

    def __init__(self) -> None:
        self.kind = ""
        self.counts = [0, 0]
        self.first_scores: tuple[list[float], list[float]] = ([], [])
        self.changes = 0
        self.last = UNLABELLED

    def add(self, event: Event, labels: list[int]) -> None:
        self.kind = event.kind
        scored = event.kind in ("distance", "similarity")
        for index, label in enumerate(labels):
            if label == UNLABELLED:
                continue
            if scored and self.counts[label] < _KEPT_SCORES:
                self.first_scores[label].append(float(np.ravel(event.values)[index]))
            self.counts[label] += 1
            self.changes += self.last not in (label, UNLABELLED)
            self.last = label

    @property
    def is_sorted(self) -> bool:
        """Whether the label changes far less often than in a random order, or even in visitors' bursts."""
        by_chance = 2 * self.counts[MATCH] * self.counts[NON_MATCH] / max(sum(self.counts), 1)
        return by_chance >= 10 and self.changes <= max(1, by_chance / 50)

    @property
    def is_backwards(self) -> bool:
        """Whether matches score worse than non-matches, by more than chance would explain."""
        others, matches = map(np.array, self.first_scores)
        if not (len(matches) and len(others)):
            return False
        sign = 1 if self.kind == "distance" else -1
        error = np.sqrt((len(matches) + len(others) + 1) / (12 * len(matches) * len(others)))
        return bool(separation(sign * matches, sign * others) < 0.5 - 2.5 * error)


class LabelAudit:
    """Give it each accepted event, then ask for its warnings."""

    def __init__(self, name: str, *, order_matters: bool) -> None:
        self._name, self._order_matters = name, order_matters
        self._streams: defaultdict[StreamId, _Labels] = defaultdict(_Labels)
        self.references = 0
        self._unreadable = 0
        self.first_unreadable: list[str] = []

    def add(self, line: int, event: Event) -> None:
        if event.reference:
            self.references += event.size
        if event.same is None or event.reference:
            return
        try:
            labels = read_labels(event.same, event.size)
        except ValueError as error:
            self._unreadable += 1
            if self._unreadable <= _SHOWN_LINES:
                self.first_unreadable.append(f"{self._name}, line {line}: {error}")
        else:
            self._streams[event.stream].add(event, labels)

    @property
    def has_labels(self) -> bool:
        return any(all(labels.counts) for labels in self._streams.values())

    def warnings(self) -> Iterator[str]:
        yield from self.first_unreadable
        if self._unreadable:
            yield f"Labels that cannot be read: {counted(self._unreadable, 'row')}, kept as unlabelled."
        if backwards := [stream for stream, labels in self._streams.items() if labels.is_backwards]:
            kind = self._streams[backwards[0]].kind
            way, other = ("higher", "similarity") if kind == "distance" else ("lower", "distance")
            yield (
                f"The direction is the wrong way round{self._where(backwards)}: the labels show that matches "
                f"score {way}, so this is a {other}, not a {kind}. Read it with --{other}-column "
                "(or the labels are inverted)."
            )
        if self._order_matters and (
            ordered := [s for s, labels in self._streams.items() if labels.is_sorted]
        ):
            yield (
                f"The pairs are sorted by label{self._where(ordered)}, so the replay sees one class at "
                "a time, unlike live traffic. Add --shuffle."
            )

    def _where(self, streams: list[StreamId]) -> str:
        if len(self._streams) == 1:
            return ""
        others = f" and {counted(len(streams) - 1, 'other stream')}" if len(streams) > 1 else ""
        return f" in {quoted(stream_name(streams[0]))}{others}"
