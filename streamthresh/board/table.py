"""The table that `watch` shows on a terminal."""

import heapq
from collections import deque
from dataclasses import dataclass, field

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from streamthresh.kafka.feed import Change
from streamthresh.updates import StreamId, Update

_BARS = "▁▂▃▄▅▆▇█"
_TREND_LENGTH = 12
_COLOURS = {"ok": "green", "holding": "yellow", "warming_up": "cyan"}
_LINES_AROUND_ROWS = 4
_WIDE = 120


@dataclass
class _Row:
    change: Change
    update: Update
    thresholds: deque[float] = field(default_factory=lambda: deque(maxlen=_TREND_LENGTH))
    drifted_at: int | None = None


class Board:
    """One row for each stream. With `crop`, only as many as fit on the screen, the troubled ones first."""

    def __init__(self, topic: str, *, crop: bool) -> None:
        self._topic = topic
        self._crop = crop
        self._rows: dict[StreamId, _Row] = {}

    def apply(self, change: Change) -> None:
        if (update := change.update) is None:
            self._rows.pop(change.stream, None)
            return
        row = self._rows.setdefault(change.stream, _Row(change, update))
        row.change, row.update = change, update
        if update.threshold is not None:
            row.thresholds.append(update.threshold)
        if update.drift:
            row.drifted_at = update.pairs_seen

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(1, console.height - _LINES_AROUND_ROWS) if self._crop else len(self._rows)
        shown = heapq.nsmallest(room, self._rows.values(), key=_urgency)
        columns = ["stream", "status", "match", "trend", "pairs", "drift at", "age"]
        if options.max_width >= _WIDE:
            columns[4:4] = ["est. FMR", "est. FNMR"]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in columns:
            # The names give way on a narrow screen, so that no number is cut short.
            table.add_column(
                name,
                justify="left" if name in columns[:4] else "right",
                no_wrap=name not in ("stream", "status"),
            )
        for row in shown:
            cells = _cells(row)
            table.add_row(*(cells[name] for name in columns))
        yield table
        yield Text(f"{self._topic}: {len(shown):,} of {len(self._rows):,} streams", style="dim")


def _urgency(row: _Row) -> tuple[bool, bool, str]:
    return not row.update.stale, row.update.status != "holding", row.update.stream.record_key


def _cells(row: _Row) -> dict[str, Text]:
    update = row.update
    status: str = "stale" if update.stale else update.status
    if update.reason and status != "warming_up":
        status += f": {update.reason}"
    if update.limited:
        status += ", limited"
    sign = "<" if update.match_when == "below" else ">"
    fmr, fnmr = update.estimated.fmr, update.estimated.fnmr
    return {
        "stream": _text("/".join(part for part in update.stream if part is not None)),
        "status": _text(status, "bold red" if update.stale else _COLOURS[update.status]),
        "match": _text("" if update.threshold is None else f"{sign} {update.threshold:.5g}", "bold"),
        "trend": _text(_sparkline(row.thresholds)),
        "est. FMR": _text("" if fmr is None else f"{fmr:.2%}"),
        "est. FNMR": _text("" if fnmr is None else f"{fnmr:.2%}"),
        "pairs": _text(f"{update.pairs_seen:,}"),
        "drift at": _text("" if row.drifted_at is None else f"{row.drifted_at:,}", "magenta"),
        "age": _text(_duration(row.change.age)),
    }


def _text(text: str, style: str = "") -> Text:
    """Senders choose the keys, so neither markup nor a terminal's control characters may take effect."""
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return Text(printable, style, no_wrap=True, overflow="ellipsis")


def _sparkline(values: deque[float]) -> str:
    if not values:
        return ""
    low, high = min(values), max(values)
    # A wobble of under 5% must not fill the whole height, as a real move does.
    span = max(high / 2 - low / 2, 0.025 * abs(high)) or 1.0
    return "".join(_BARS[round((value / 2 - low / 2) / span * (len(_BARS) - 1))] for value in values)


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"
