"""Reads JSON Lines: events as they travel on Kafka, or objects whose fields have other names."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import KINDS, decode, encode
from streamthresh.files.cells import parse_number
from streamthresh.files.columns import SCORE_FIELDS, ask_for_score, find_column, list_columns
from streamthresh.files.opening import Line
from streamthresh.files.rows import Reading, Row
from streamthresh.files.text import quoted

_PATIENCE_LINES = 200


def read_json_lines(name: str, lines: Iterator[Line], reading: Reading) -> Iterator[Row]:
    payloads = (
        (line, payload) for line, text in lines if (payload := text.encode(errors="surrogateescape").strip())
    )
    columns = reading.columns
    for line, payload in chain(_check_head(name, payloads, columns), payloads):
        try:
            if columns:
                payload = _renamed(payload, columns)
            yield Row(line, decode(payload), payload)
        except Refusal as refusal:
            yield Row(line, refusal)


def _check_head(
    name: str, payloads: Iterator[tuple[int, bytes]], columns: dict[str, str]
) -> list[tuple[int, bytes]]:
    """Read until the score has been seen. If it never is, ask for it, rather than refuse every line."""
    score = next((columns[field] for field in SCORE_FIELDS if field in columns), None)
    head = []
    first: tuple[int, dict[str, Any]] | None = None
    for line, payload in islice(payloads, _PATIENCE_LINES):
        head.append((line, payload))
        try:
            fields = _fields(payload)
            if _field_name(score, fields) if score else fields.keys() & KINDS:
                return head
        except Refusal:
            continue
        first = first or (line, fields)
    if first is None:
        return head
    line, fields = first
    names, example = list(fields), [str(value) for value in fields.values()]
    if score is None:
        raise InputError(f"{name}, line {line}: {ask_for_score(names, example)}")
    raise InputError(
        f"{name}, line {line}: there is no field {quoted(score)}. {list_columns(names, example)}"
    )


def _fields(payload: bytes) -> dict[str, Any]:
    try:
        fields = msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(Cause.MALFORMED, str(error)) from None
    if not isinstance(fields, dict):
        raise Refusal(Cause.INVALID, "expected one JSON object on each line")
    return fields


def _field_name(column: str, fields: dict[str, Any]) -> str | None:
    if column in fields:
        return column
    names = list(fields)
    try:
        index = find_column(column, names)
    except InputError as error:
        raise Refusal(Cause.INVALID, str(error)) from None
    return None if index is None else names[index]


def _renamed(payload: bytes, columns: dict[str, str]) -> bytes:
    given = _fields(payload)
    sources = {field: _field_name(column, given) for field, column in columns.items()}
    dropped = {*sources, *sources.values()}
    for field in SCORE_FIELDS:
        if field in sources:
            if sources[field] is None:
                raise Refusal(Cause.INVALID, f"there is no field {quoted(columns[field])}")
            dropped.update(KINDS)
    fields = {name: value for name, value in given.items() if name not in dropped}
    fields |= {field: given[source] for field, source in sources.items() if source is not None}
    for field in SCORE_FIELDS:
        if field in sources and isinstance(fields[field], str):
            fields[field] = _finite(parse_number(fields[field], "."))
    return encode(fields)


def _finite(score: float) -> float:
    if not math.isfinite(score):
        raise Refusal(Cause.NOT_FINITE, f"the score is {score}")
    return score
