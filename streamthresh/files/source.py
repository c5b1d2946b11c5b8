"""Takes a file's events to whatever consumes them, as the daemon would take a topic's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rich.progress import Progress

from streamthresh.errors import Refusal
from streamthresh.events import Event
from streamthresh.files.reader import read_rows
from streamthresh.files.rows import BadRows, Reading, Row

if TYPE_CHECKING:
    from streamthresh.pipeline import PairEncoder

Result = TypeVar("Result")

_CHUNK_ROWS = 256
_CHUNK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Source:
    """A file, how to read it, and where its bad rows are counted."""

    path: Path
    reading: Reading
    bad_rows: BadRows

    def rows(self, encoder: PairEncoder | None, bar: Progress | None = None) -> Iterator[Row]:
        """The rows, with `inputs` turned into embeddings if there is an encoder."""
        rows = read_rows(self.path, self.reading, bar)
        return _embedded(rows, encoder) if encoder else rows

    def feed(
        self, rows: Iterable[Row], consume: Callable[[Event], Result]
    ) -> Iterator[tuple[int, Event, Result]]:
        """Yield the line, event and result of each row that `consume` does not refuse."""
        accepted = 0
        for line, event, _, _ in rows:
            if isinstance(event, Refusal):
                self.bad_rows.add(line, event)
                continue
            try:
                result = consume(event)
            except Refusal as refusal:
                self.bad_rows.add(line, refusal)
            else:
                accepted += 1
                yield line, event, result
        self.bad_rows.require_some(accepted)


def _embedded(rows: Iterator[Row], encoder: PairEncoder) -> Iterator[Row]:
    """Each chunk is read and submitted while the device still works on the one before."""
    from streamthresh.pipeline import embed  # Not at the top: `produce` need not wait for river.

    chunk: list[Row] = []
    collect = embed([], encoder)
    while True:
        upcoming = _take_chunk(rows)
        collect_upcoming = embed([row.event for row in upcoming], encoder)
        yield from (Row(row.line, event) for row, event in zip(chunk, collect(), strict=True))
        if not upcoming:
            return
        chunk, collect = upcoming, collect_upcoming


def _take_chunk(rows: Iterator[Row]) -> list[Row]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(row.payload or b"")
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            break
    return chunk
