"""Gets past a header whose name is not UTF-8. Brokers take it, and kafka-python calls its batch corrupt.

This reaches into the library, so it is switched on only once such a record has stopped the consumer.
"""

from typing import Any

from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint


def tolerate_bad_header_names() -> None:
    """From now on, each byte of such a name that is not ASCII reads as a question mark."""
    strict = DefaultRecordBatch._read_msg

    def lenient(batch: Any) -> Any:
        try:
            return strict(batch)
        except UnicodeDecodeError:
            _mend_names(batch._buffer, batch._pos)
            return strict(batch)

    if strict.__name__ != lenient.__name__:
        DefaultRecordBatch._read_msg = lenient


def _mend_names(buffer: bytearray, position: int) -> None:
    def number() -> int:
        nonlocal position
        value, position = decode_varint(buffer, position)
        return int(value)

    def field() -> slice:
        nonlocal position
        size = max(number(), 0)
        position += size
        return slice(position - size, position)

    for _ in ("length", "attributes", "timestamp", "offset"):
        number()
    for _ in ("key", "value"):
        field()
    for _ in range(number()):
        name, _value = field(), field()
        buffer[name] = bytes(byte if byte < 128 else ord("?") for byte in buffer[name])
