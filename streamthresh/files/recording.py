"""The recording format: JSON Lines, a header and then every byte of each Kafka record."""

import re
from typing import Annotated

import msgspec

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.records.schemas import Schema

VERSION = 2  # adds lines of schemas; a recording that needs none is still written as version 1
_MARKER = "streamthresh_recording"
# Inside a record's text the quotes would be escaped.
_MARKER_FIELD = re.compile(rf'"{_MARKER}"\s*:')
_SCHEMA_FIELD = re.compile(r'"schema_id"\s*:')

_Int32 = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Int64 = Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)]


class Header(msgspec.Struct, frozen=True, kw_only=True):
    version: int = msgspec.field(default=1, name=_MARKER)
    topic: str
    # Of the whole topic, even if fewer were recorded: with several, the daemon insists on keys.
    partitions: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Binary(msgspec.Struct, frozen=True):
    base64: bytes


# Bytes as they are written: text where they are UTF-8, so that `grep` and `jq` can read them.
Blob = str | Binary | None


class Record(msgspec.Struct, frozen=True):
    partition: _Int32
    offset: _Int64
    timestamp: _Int64 | None
    key: Blob
    value: Blob
    headers: list[tuple[str, Blob]]


def to_blob(data: bytes | None) -> Blob:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError as error:
        return Binary(error.object)


def from_blob(blob: Blob) -> bytes | None:
    if isinstance(blob, Binary):
        return blob.base64
    return None if blob is None else blob.encode()


def to_line(entry: Header | Schema | Record) -> bytes:
    return msgspec.json.encode(entry) + b"\n"


def read_line(line: str) -> Record | Schema:
    try:
        return msgspec.json.decode(line, type=Schema if _SCHEMA_FIELD.search(line) else Record)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(Cause.MALFORMED, f"not a whole record: {error}") from None


def is_record(line: str) -> bool:
    try:
        return isinstance(read_line(line), Record)
    except Refusal:
        return False


def is_header(line: str) -> bool:
    return line.lstrip().startswith("{") and _MARKER_FIELD.search(line) is not None


def read_header(line: str) -> Header:
    try:
        version = msgspec.json.decode(line).get(_MARKER)
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"this recording has version {version}, and this release reads up to {VERSION}; "
                "upgrade streamthresh"
            )
        return msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"a broken recording header: {error}") from None
