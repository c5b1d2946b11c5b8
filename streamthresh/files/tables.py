"""Reads a delimited table as one event per row."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

import msgspec

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import Event, decode
from streamthresh.files.cells import decimal_mark, is_number, parse_number, parse_time
from streamthresh.files.columns import SCORE_FIELDS, choose_columns, plain
from streamthresh.files.labels import MATCH, NON_MATCH, UNLABELLED, parse_label
from streamthresh.files.layout import Layout, find_layout, fits, is_comment, split_rows
from streamthresh.files.opening import Line
from streamthresh.files.rows import Reading, Row
from streamthresh.files.text import counted, printable, quoted

log = logging.getLogger(__name__)

HEAD_LINES = 200
_SUMMARY_WORDS = frozenset(["total", "totals", "grand total", "subtotal", "sum", "average", "mean"])
_FLAGS: dict[int | None, bool | None] = {MATCH: True, NON_MATCH: False, UNLABELLED: None}
_CHECKED_FIELDS: dict[str, tuple[Callable[[str], int | None], str]] = {
    "reference": (parse_label, "true or false"),
    "ts": (parse_time, "milliseconds since 1970 or a time like 2026-03-02 08:00"),
}


def read_table(name: str, lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    head = list(islice(lines, HEAD_LINES))
    try:
        layout = find_layout(head, reading)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if title := [line for line in head if line[0] < (layout.header_line or layout.first_line)]:
        table = f"{counted(len(title), 'line')} above the table of {counted(len(layout.names), 'column')}"
        log.info("%s: ignoring %s, starting with %s", name, table, quoted(title[0][1].strip()))
    if layout.implied_index:
        log.info("%s: the header is one name short, so the first column is taken for an index", name)

    head = [line for line in head if line[0] >= layout.first_line]
    parser = RowParser(name, layout, [cells for _, cells in _checked_rows(iter(head), layout)], reading)
    for line, cells in _checked_rows(chain(head, lines), layout):
        yield Row(line, cells if isinstance(cells, Refusal) else parser.parse(cells))


def _checked_rows(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[int, list[str] | Refusal]]:
    width = len(layout.names)
    for line, cells in split_rows(lines, layout.delimiter):
        if isinstance(cells, list) and is_comment(cells):
            yield line, Refusal(Cause.MALFORMED, "a comment, not a pair")
        elif isinstance(cells, Refusal) or len(cells) == width:
            yield line, cells
        elif fits(layout.names, cells) and (layout.header_line or len(cells) > width):
            yield line, cells + [""] * (width - len(cells))
        else:
            # Taken as they stand, the cells might land in the wrong columns.
            yield line, Refusal(Cause.MALFORMED, f"{counted(len(cells), 'cell')} where the table has {width}")


class RowParser:
    """Turns a row's cells into an event. The table's first rows show how its columns are spelt."""

    def __init__(
        self, name: str, layout: Layout, first_rows: Sequence[list[str] | Refusal], reading: Reading
    ) -> None:
        rows = [cells for cells in first_rows if isinstance(cells, list)]
        try:
            columns = choose_columns(reading.columns, layout.names, rows[0] if rows else [])
        except InputError as error:
            raise InputError(f"{name}, line {layout.header_line or layout.first_line}: {error}") from None
        self._kind = next(field for field in SCORE_FIELDS if field in columns)
        self._score = columns.pop(self._kind)
        self._certain = reading.decimal is not None
        scores = [row[self._score] for row in rows]
        # Semicolons suggest decimal commas, and then 1.234 beside 987 may well be a thousand.
        usual = "," if layout.delimiter == ";" and any("." not in s and is_number(s) for s in scores) else "."
        self._decimal = reading.decimal or decimal_mark(scores) or usual
        self._others = [
            (field, index, _CELL_READERS.get(field) or partial(_text, field))
            for field, index in columns.items()
            if _is_usable(name, field, [row[index] for row in rows if row[index]])
        ]
        # A spreadsheet may end in a row of totals. A word that heads several rows is a key or a name.
        openers = Counter(plain(row[0]) for row in rows)
        self._summary_words = {word for word in _SUMMARY_WORDS if openers[word] < 2}

    def parse(self, cells: Sequence[str]) -> Event | Refusal:
        if cells[0].casefold().removesuffix(":") in self._summary_words:
            return Refusal(Cause.INVALID, f"{quoted(cells[0])} looks like a summary, not a pair")
        try:
            fields = {field: read(cells[index]) for field, index, read in self._others if cells[index]}
            fields[self._kind] = parse_number(cells[self._score], self._decimal, certain=self._certain)
            return decode(msgspec.msgpack.encode(fields))
        except Refusal as refusal:
            return refusal


def _is_usable(name: str, field: str, cells: list[str]) -> bool:
    """Whether a column holds what its name promises. `reference` may as well be the name of an image."""
    if field == "same" and {"0", "-1"} <= {cell.removesuffix(".0") for cell in cells}:
        log.warning("%s: the labels 0 and -1 both mean a non-match; leave unknown labels empty", name)
    if field not in _CHECKED_FIELDS:
        return True
    parse, meaning = _CHECKED_FIELDS[field]
    if 2 * sum(parse(cell) is None for cell in cells) <= len(cells):
        return True
    log.warning("%s: ignoring the column '%s': %s is not %s", name, field, quoted(cells[0]), meaning)
    return False


@lru_cache(maxsize=64)
def _label(cell: str) -> bool | str | None:
    # A label that cannot be read must not cost its pair, or labels would change the updates.
    return _FLAGS.get(parse_label(cell), printable(cell))


def _checked(field: str, cell: str) -> int:
    parse, meaning = _CHECKED_FIELDS[field]
    if (value := parse(cell)) is None or abs(value) > 2**53:
        raise Refusal(Cause.INVALID, f"{field} {quoted(cell)} is not {meaning}")
    return value


def _text(field: str, cell: str) -> str:
    if not cell.isascii() and any("\ud800" <= char <= "\udfff" for char in cell):
        raise Refusal(Cause.MALFORMED, f"{field} {quoted(cell)} is in another encoding; give --encoding")
    return cell


_CELL_READERS: dict[str, Callable[[str], Any]] = {
    "same": _label,
    "reference": lambda cell: _checked("reference", cell) == MATCH,
    "ts": partial(_checked, "ts"),
}
