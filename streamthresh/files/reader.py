"""The one way in for files: tells their form, and yields their rows."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import msgspec
from rich.progress import Progress

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import Event, decode
from streamthresh.files.arrays import read_arrays
from streamthresh.files.jsonlines import read_json_lines
from streamthresh.files.opening import Line, display_name, read_lines
from streamthresh.files.recording import Record, from_blob, is_header, read_header
from streamthresh.files.rows import BadRows, Reading, Row
from streamthresh.files.tables import HEAD_LINES, read_table

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_SPREADSHEET_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers", ".parquet"}


def read_events(path: Path, reading: Reading | None = None) -> Iterator[Event]:
    """The file's events. Its bad rows are skipped, and logged with their lines at the end."""
    bad_rows, accepted = BadRows(display_name(path)), 0
    for row in read_rows(path, reading or Reading()):
        if isinstance(row.event, Refusal):
            bad_rows.add(row.line, row.event)
        else:
            accepted += 1
            yield row.event
    bad_rows.conclude(accepted)


def read_rows(path: Path, reading: Reading, bar: Progress | None = None) -> Iterator[Row]:
    """Every row, good or bad. Raises InputError if the file as a whole cannot be read."""
    name = display_name(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".npy", ".npz"):
        return read_arrays(path, reading, bar)
    if suffix in _SPREADSHEET_SUFFIXES:
        raise InputError(f"{name}: {suffix} files cannot be read; save the table as CSV")

    lines = read_lines(path, reading.encoding, bar)
    head = _read_head(lines)
    if not head:
        raise InputError(f"{name}: the file is empty")
    line, text = head[0]
    lines = chain(head, lines)
    if is_header(text):
        if reading.columns:
            raise InputError(f"{name} is a recording, which is read as the daemon read it: choose no columns")
        return _read_recording(name, lines, reading)
    if _looks_like_json(head[-1][1]):
        return read_json_lines(name, lines, reading)
    if "\0" in text:
        raise InputError(
            f"{name}, line {line}: not text in this encoding; for UTF-16, give --encoding utf-16"
        )
    if suffix in _JSON_SUFFIXES or text.lstrip().startswith(("[{", "[\n", "{\n")):
        raise InputError(f"{name}, line {line}: expected JSON Lines, with one whole object on each line")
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
    decoder = msgspec.json.Decoder(Record)
    for line, text in lines:
        if is_header(text):  # The first line, and again wherever recordings were joined.
            try:
                header = read_header(text)
            except InputError as error:
                raise InputError(f"{name}, line {line}: {error}") from None
        elif not text.isspace():
            try:
                record = decoder.decode(text)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                yield Row(line, Refusal(Cause.MALFORMED, f"not a whole record: {error}"))
            else:
                keyed = header.partitions > 1 and not reading.repartition
                yield Row(line, _event_of(record, keyed), from_blob(record.value), (header, record))


def _event_of(record: Record, keyed: bool) -> Event | Refusal:
    try:
        return decode(from_blob(record.value), record.key, record.timestamp)
    except Refusal as refusal:
        return refusal
