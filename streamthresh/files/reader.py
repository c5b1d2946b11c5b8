"""The one way in for files: tells their form, and yields their rows."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from rich.progress import Progress

from streamthresh.errors import InputError, Refusal
from streamthresh.events import Event
from streamthresh.files.arrays import read_arrays
from streamthresh.files.cells import EARLIEST_LIKELY_TIME
from streamthresh.files.jsonlines import read_json_lines
from streamthresh.files.opening import Line, display_name, read_lines
from streamthresh.files.recording import from_blob, is_header, is_record, read_header, read_line
from streamthresh.files.rows import Reading, Row
from streamthresh.files.tables import HEAD_LINES, read_table
from streamthresh.records import read_record

log = logging.getLogger(__name__)

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_UNREAD_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".mat", ".pkl", ".h5"}


def read_rows(path: Path, reading: Reading, bar: Progress | None = None) -> Iterator[Row]:
    """Every row, good or bad. A file whose form or columns are not clear raises InputError at once."""
    rows = _read_any_form(path, reading, bar)
    first = list(islice(rows, 1))
    for line, event, _, _ in first:
        if isinstance(event, Event) and event.ts is not None and event.ts < EARLIEST_LIKELY_TIME:
            message = "%s, line %d: ts %d is read as milliseconds since 1970, not as seconds or days"
            log.warning(message, display_name(path), line, event.ts)
    return chain(first, rows)


def _read_any_form(path: Path, reading: Reading, bar: Progress | None) -> Iterator[Row]:
    name = display_name(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".npy", ".npz"):
        return read_arrays(path, reading, bar)
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{name}: {suffix} files cannot be read; save the table as CSV")

    lines = read_lines(path, reading.encoding, bar)
    head = _read_head(lines)
    if not head:
        raise InputError(f"{name}: the file is empty")
    (line, first), (_, last) = head[0], head[-1]
    lines = chain(head, lines)
    if "\0" in first:
        raise InputError(f"{name}, line {line}: not {reading.encoding} text; is it --encoding utf-16?")
    if first.lstrip().startswith("[{") or first.strip() in ("[", "{"):
        raise InputError(
            f"{name}, line {line}: expected JSON Lines, with one whole object on each line; "
            "`jq -c '.[]'` makes them from a JSON array"
        )
    if is_header(last):
        return _read_recording(name, lines, reading)
    if is_record(last):
        raise InputError(f"{name}: this recording lacks its header, the first line that `record` wrote")
    if _looks_like_json(last) or suffix in _JSON_SUFFIXES:
        return read_json_lines(name, lines, reading)
    return read_table(name, lines, reading)


def _read_head(lines: Iterator[Line]) -> list[Line]:
    """The opening lines, up to the first JSON object: a pipe of events must not be kept waiting."""
    head: list[Line] = []
    for line in islice((line for line in lines if not line[1].isspace()), HEAD_LINES):
        head.append(line)
        if _looks_like_json(line[1]):
            break
    return head


def _looks_like_json(text: str) -> bool:
    text = text.strip()
    return text.startswith("{") and text.endswith("}") and text[1:].lstrip().startswith('"')


def _read_recording(name: str, lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    if reading.columns:
        raise InputError(f"{name} is a recording, which is read as the daemon read it: choose no columns")
    for line, text in lines:
        if is_header(text):  # It comes before any record, and again wherever recordings were joined.
            try:
                header = read_header(text)
            except InputError as error:
                raise InputError(f"{name}, line {line}: {error}") from None
        elif not text.isspace():
            try:
                record = read_line(text)
            except Refusal as refusal:
                yield Row(line, refusal)
                continue
            value, keyed = from_blob(record.value), header.partitions > 1 and not reading.repartition
            event: Event | Refusal
            try:
                event = read_record(from_blob(record.key), value, record.timestamp, keyed)
            except Refusal as refusal:
                event = refusal
            yield Row(line, event, value, (header, record))
