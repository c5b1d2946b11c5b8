"""Confluent's framing: a zero byte, a schema's id in four bytes, and then the data."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any, Literal

import msgspec

from streamthresh.errors import Cause, InputError, Refusal

MAX_SCHEMAS = 1000  # kept ready at a time
_FRAME_BYTES = 5

Codec = Callable[[bytes], Any]


class RegistryError(InputError):
    """The registry gave no answer about a schema. The record is not at fault, and can be tried again."""


class Schema(msgspec.Struct, frozen=True):
    """All that is needed to read a record. Recordings store it, so its fields are a format."""

    id: int = msgspec.field(name="schema_id")
    type: Literal["AVRO", "PROTOBUF", "JSON"]
    text: str
    # Every schema that it refers to, however indirectly, by name. Each comes after those that it needs.
    references: dict[str, str] = {}


def schema_id(data: bytes | None) -> int | None:
    """None unless the data are framed. Neither JSON nor a MessagePack map starts with a zero."""
    if data is None or len(data) < _FRAME_BYTES or data[0]:
        return None
    return int.from_bytes(data[1:_FRAME_BYTES])


class Schemas:
    """Reads each record by the schema that it was written with, so a schema may evolve in mid-topic.

    `fetch` raises `Refusal` for an id that has no schema. Its `RegistryError` passes through.
    """

    def __init__(self, fetch: Callable[[int], Schema] | None = None) -> None:
        self.fetch = fetch
        self._given: dict[int, Schema] = {}
        self._codecs: dict[int, Codec] = {}

    def add(self, schema: Schema) -> None:
        self._given[schema.id] = schema
        self._codecs.pop(schema.id, None)

    def decode(self, number: int, framed: bytes) -> Any:
        codec = self._codecs.get(number) or self._prepare(number)
        try:
            return codec(framed[_FRAME_BYTES:])
        except Exception as error:  # On foreign bytes, these libraries raise errors of many kinds.
            raise Refusal(
                Cause.MALFORMED, f"the record does not fit schema {number}: {error!r:.200}"
            ) from None

    def _prepare(self, number: int) -> Codec:
        if (schema := self._given.get(number)) is None:
            if self.fetch is None:
                raise Refusal(
                    Cause.MALFORMED,
                    f"the record is framed for a Schema Registry (id {number}); give --schema-registry URL",
                )
            schema = self.fetch(number)
        if len(self._codecs) == MAX_SCHEMAS:
            del self._codecs[next(iter(self._codecs))]
        try:
            self._codecs[number] = _CODECS[schema.type](schema)
        except ImportError:
            raise
        except Exception as error:
            raise Refusal(Cause.MALFORMED, f"schema {number} cannot be used: {error!r:.200}") from None
        return self._codecs[number]


def _avro(schema: Schema) -> Codec:
    from fastavro import parse_schema, schemaless_reader

    named: dict[str, Any] = {}
    for text in schema.references.values():
        parse_schema(json.loads(text), named)
    parsed = parse_schema(json.loads(schema.text), named)
    return lambda data: schemaless_reader(BytesIO(data), parsed, None)


def _protobuf(schema: Schema) -> Codec:
    from streamthresh.records.protobuf import ProtobufCodec

    return ProtobufCodec(schema.text, schema.references)


def _json(_: Schema) -> Codec:
    """JSON describes itself, and the event's own check is the validation that matters here."""
    return msgspec.json.decode


_CODECS = {"AVRO": _avro, "PROTOBUF": _protobuf, "JSON": _json}
