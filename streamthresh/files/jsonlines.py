"""Reads JSON Lines: events as they travel on Kafka, or objects whose fields have other names."""

import json
import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import KINDS, decode, encode
from streamthresh.files.cells import parse_number
from streamthresh.files.columns import SCORE_FIELDS, ask_for_score, find_column, list_columns
from streamthresh.files.opening import Line
from streamthresh.files.rows import Reading, Row
from streamthresh.files.text import quoted

_PATIENCE_LINES = 200

Fields = dict[str, Any]


def read_json_lines(name: str, lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    payloads = (
        (line, payload) for line, text in lines if (payload := text.encode(errors="surrogateescape").strip())
    )
    columns = reading.columns
    head = _Head(name, payloads)
    if not columns.keys() & SCORE_FIELDS:
        head.require(None)
    # Labels may be rare, so only the end of the file can show that they are missing.
    for column in (column for field, column in columns.items() if field != "same"):
        head.require(column)

    unseen = set(columns)
    for line, payload in chain(head.payloads, payloads):
        try:
            if columns:
                fields = _renamed(_fields(payload), columns)
                unseen.difference_update(fields)
                payload = encode(fields)
            yield Row(line, decode(payload), payload)
        except Refusal as refusal:
            yield Row(line, refusal)
    if unseen == {"same"}:
        raise InputError(f"{name}: no line has the field {quoted(columns['same'])}")


class _Head:
    """Reads ahead for a field. If it does not come, that is one question rather than a bad row per line."""

    def __init__(self, name: str, payloads: Iterator[tuple[int, bytes]]) -> None:
        self.payloads: list[tuple[int, bytes]] = []
        self._name, self._rest = name, islice(payloads, _PATIENCE_LINES)

    def require(self, column: str | None) -> None:
        """Some object must have this field; with None, one of an event's four kinds."""
        first: tuple[int, Fields] | None = None
        for line, fields in self._objects():
            if fields.keys() & KINDS if column is None else _field_name(column, fields):
                return
            first = first or (line, fields)
        if first is None:
            return
        line, fields = first
        names, example = list(fields), [str(value) for value in fields.values()]
        if column is None:
            raise InputError(f"{self._name}, line {line}: {ask_for_score(names, example)}")
        raise InputError(
            f"{self._name}, line {line}: there is no field {quoted(column)}. {list_columns(names, example)}"
        )

    def _objects(self) -> Iterator[tuple[int, Fields]]:
        for line, payload in chain(self.payloads.copy(), self._more()):
            try:
                yield line, _fields(payload)
            except Refusal:
                continue

    def _more(self) -> Iterator[tuple[int, bytes]]:
        for entry in self._rest:
            self.payloads.append(entry)
            yield entry


def _fields(payload: bytes) -> Fields:
    try:
        # Unlike msgspec, this takes the NaN that Python writes: in an unused field it does no harm.
        fields = json.loads(payload)
    except json.JSONDecodeError as error:
        raise Refusal(Cause.MALFORMED, f"not JSON at character {error.pos + 1}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(Cause.MALFORMED, f"not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Refusal(Cause.INVALID, "expected one JSON object on each line")
    return fields


def _field_name(column: str, fields: Fields) -> str | None:
    if column in fields:
        return column
    names = list(fields)
    try:
        index = find_column(column, names)
    except InputError:  # Several names differ from it in case alone, so none is the one.
        return None
    return None if index is None else names[index]


def _renamed(given: Fields, columns: dict[str, str]) -> Fields:
    """The object with its chosen fields under the names that an event gives them."""
    sources = {field: _field_name(column, given) for field, column in columns.items()}
    kind = next((field for field in SCORE_FIELDS if field in columns), None)
    dropped = {*sources, *sources.values(), *(KINDS if kind else ())}
    fields = {name: value for name, value in given.items() if name not in dropped}
    fields |= {field: given[source] for field, source in sources.items() if source is not None}
    if kind is not None:
        if (score := fields.get(kind)) is None:
            raise Refusal(Cause.INVALID, f"the field {quoted(columns[kind])} is missing or null")
        if isinstance(score, str):
            score = fields[kind] = parse_number(score, ".")
        if isinstance(score, float) and not math.isfinite(score):
            raise Refusal(Cause.NOT_FINITE, f"the score is {score}")
    return fields
