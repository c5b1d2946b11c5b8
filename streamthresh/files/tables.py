"""Reads a delimited table as one event per row."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import Event, from_fields
from streamthresh.files.cells import decimal_mark, parse_number, parse_time
from streamthresh.files.columns import SCORE_FIELDS, choose_columns, plain
from streamthresh.files.labels import MATCH, NON_MATCH, UNLABELLED, parse_label
from streamthresh.files.layout import Layout, find_layout, fits, split_rows
from streamthresh.files.opening import Line
from streamthresh.files.rows import Reading, Row
from streamthresh.files.text import counted, printable, quoted

log = logging.getLogger(__name__)

HEAD_LINES = 200
_SUMMARY_WORDS = frozenset(["total", "totals", "grand total", "subtotal", "sum", "average", "mean"])
_FLAGS: dict[int | None, bool | None] = {MATCH: True, NON_MATCH: False, UNLABELLED: None}


def read_table(name: str, lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    head = list(islice(lines, HEAD_LINES))
    try:
        layout = find_layout(head, reading)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    title = [line for line, text in head if line < (layout.header_line or layout.first_line) and text.strip()]
    if title:
        log.info("%s: ignoring %s above the table, from line %d", name, counted(len(title), "line"), title[0])

    head = [line for line in head if line[0] >= layout.first_line]
    parser = RowParser(name, layout, [cells for _, cells in _checked_rows(iter(head), layout)], reading)
    for line, cells in _checked_rows(chain(head, lines), layout):
        yield Row(line, cells if isinstance(cells, Refusal) else parser.parse(cells))


def _checked_rows(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[int, list[str] | Refusal]]:
    width = len(layout.names)
    for line, cells in split_rows(lines, layout.delimiter):
        if isinstance(cells, Refusal) or len(cells) == width:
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
            self._columns = choose_columns(reading.columns, layout.names, rows[0] if rows else [])
        except InputError as error:
            raise InputError(f"{name}, line {layout.header_line or layout.first_line}: {error}") from None
        self._kind = next(field for field in SCORE_FIELDS if field in self._columns)
        self._score = self._columns.pop(self._kind)
        self._certain = reading.decimal is not None
        usual = "," if layout.delimiter == ";" and any("," in row[self._score] for row in rows) else "."
        self._decimal = reading.decimal or decimal_mark(row[self._score] for row in rows) or usual

        # A spreadsheet may end in a row of totals. A word that heads several rows is a key or a name.
        openers = Counter(plain(row[0]) for row in rows)
        self._summary_words = {word for word in _SUMMARY_WORDS if openers[word] < 2}

        # Score files often have a `reference` of their own, such as the name of an image.
        for field, parse, meaning in (
            ("reference", parse_label, "true or false"),
            ("ts", parse_time, "times"),
        ):
            cells = [cell for row in rows if field in self._columns and (cell := row[self._columns[field]])]
            if 2 * sum(parse(cell) is None for cell in cells) > len(cells):
                log.warning("%s: ignoring the column '%s', which does not hold %s", name, field, meaning)
                del self._columns[field]

    def parse(self, cells: Sequence[str]) -> Event | Refusal:
        if cells[0].casefold().removesuffix(":") in self._summary_words:
            return Refusal(Cause.INVALID, f"{quoted(cells[0])} looks like a summary, not a pair")
        try:
            fields = {
                field: _read_cell(field, cells[index])
                for field, index in self._columns.items()
                if cells[index]
            }
            fields[self._kind] = parse_number(cells[self._score], self._decimal, certain=self._certain)
            return from_fields(fields)
        except Refusal as refusal:
            return refusal


def _read_cell(field: str, cell: str) -> Any:
    if field == "same":
        # A label that cannot be read must not cost its pair, or labels would change the updates.
        return _FLAGS.get(parse_label(cell), printable(cell))
    if field == "reference":
        if (flag := parse_label(cell)) is None:
            raise Refusal(Cause.INVALID, f"reference {quoted(cell)} is neither true nor false")
        return flag == MATCH
    if field == "ts":
        if (ts := parse_time(cell)) is None:
            raise Refusal(Cause.INVALID, f"ts {quoted(cell)} is neither milliseconds nor an ISO 8601 time")
        return ts
    if not cell.isascii() and any("\udc80" <= char <= "\udcff" for char in cell):
        raise Refusal(Cause.MALFORMED, f"{field} {quoted(cell)} is in another encoding; give --encoding")
    return cell
