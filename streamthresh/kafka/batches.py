"""The records of one Kafka batch, inflated a few at a time: a small batch may hold gigabytes.

A record is its length, its attributes, two deltas (time and offset), its key, its value and its headers.
Numbers are varints, and the key, the value and each header's name and value start with their length.
"""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import ConsumerRecord
from kafka.record.util import decode_varint, encode_varint

from streamthresh.events import MAX_RECORD_BYTES

LARGEST_RECORD = 2 * MAX_RECORD_BYTES
MOST_HEADERS = 100_000
TOO_LARGE = f"the record has over {LARGEST_RECORD:,} bytes or {MOST_HEADERS:,} headers, and was not read"

_CHUNK_BYTES = 1 << 18
_LONGEST_START = 32  # of a record, up to its key
_LEFT_OUT = b"streamthresh.left-out"
# By the number that Kafka gives each codec. Snappy has no stream form, and grows at most 21 times.
_INFLATERS: dict[int, Callable[[io.BytesIO], Any]] = {
    0: lambda packed: packed,
    1: gzip.open,
    2: lambda packed: io.BytesIO(snappy_decode(packed.getvalue())),
    3: lz4.frame.open,
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}


def records(body: memoryview, codec: int, count: int) -> Iterator[tuple[bytearray, int]]:
    """A buffer and the record's place in it, valid until the next. One that is too large has a stand-in."""
    source, buffer, start = _INFLATERS[codec](io.BytesIO(body)), bytearray(), 0
    for _ in range(count):
        if len(buffer) - start < _LONGEST_START:
            buffer, start = buffer[start:] + source.read(_CHUNK_BYTES), 0
        length, end = decode_varint(buffer, start)
        end += length
        if length > LARGEST_RECORD:
            yield _stand_in(buffer, start), 0
            source.seek(end - len(buffer), io.SEEK_CUR)
            buffer, start = bytearray(), 0
            continue
        if end > len(buffer):
            buffer, start, end = buffer[start:] + source.read(end - len(buffer)), 0, end - start
        if length > 2 * MOST_HEADERS and _Fields(buffer, start).skip_to_headers() > MOST_HEADERS:
            yield _stand_in(buffer, start), 0
        else:
            yield buffer, start
        start = end


def is_stand_in(record: ConsumerRecord) -> bool:
    return record.value is None and record.headers == [(_LEFT_OUT.decode(), None)]


def mend_header_names(buffer: bytearray, start: int) -> None:
    """Each byte of a name that is not ASCII becomes a question mark."""
    fields = _Fields(buffer, start)
    for _ in range(fields.skip_to_headers()):
        name, _value = fields.sized(), fields.sized()
        buffer[name] = bytes(byte if byte < 128 else ord("?") for byte in buffer[name])


class _Fields:
    """Walks through a record, from its key on."""

    def __init__(self, buffer: bytearray, start: int) -> None:
        self._buffer, self._position = buffer, start
        _length, *self.head = (self._number() for _ in ("length", "attributes", "time", "offset"))

    def sized(self) -> slice:
        size = max(self._number(), 0)
        self._position += size
        return slice(self._position - size, self._position)

    def skip_to_headers(self) -> int:
        """Returns how many there are."""
        _key, _value = self.sized(), self.sized()
        return self._number()

    def _number(self) -> int:
        number, self._position = decode_varint(self._buffer, self._position)
        return int(number)


def _stand_in(buffer: bytearray, start: int) -> bytearray:
    """A record of the same time and offset, with no key, no value, and one header that has no value."""
    body = _varints(*_Fields(buffer, start).head, -1, -1, 1, len(_LEFT_OUT)) + _LEFT_OUT + _varints(-1)
    return _varints(len(body)) + body


def _varints(*numbers: int) -> bytearray:
    encoded = bytearray()
    for number in numbers:
        encode_varint(number, encoded.append)
    return encoded
