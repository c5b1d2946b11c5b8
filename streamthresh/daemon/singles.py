"""A short cut for the busiest traffic: records of one score each.

Decoding such a record as an `Event` and finding its stream costs more than counting it. So only the first
record of each kind goes that way, with all its checks, and the later ones go straight to the same stream.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import Meta

from streamthresh.events import MAX_NAME_LENGTH

_MAX_BYTES = 1024

_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class Single(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """An event that needs no check but those of its key, model and pool."""

    score: _Finite
    key: str | None = None
    model: str | None = None
    pool: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    ts: Annotated[int, Meta(ge=-(2**53), le=2**53)] | None = None
    id: str | int | None = None
    subject: str | int | None = None
    same: bool | int | None = None


class _Distance(Single):
    score: _Finite = msgspec.field(name="distance")


class _Similarity(Single):
    score: _Finite = msgspec.field(name="similarity")


_DECODERS = [
    form.Decoder(kind).decode for kind in (_Distance, _Similarity) for form in (msgspec.json, msgspec.msgpack)
]


def read_singles(records: Sequence[ConsumerRecord]) -> list[Single] | None:
    """None unless all of the records are singles, of one direction and in one form."""
    values = [record.value or b"" for record in records]
    if max(map(len, values)) <= _MAX_BYTES:
        for decode in _DECODERS:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                return list(map(decode, values))
    return None
