"""An operator's orders: the two messages, and what each order does to a stream.

An order is written to every partition of the control topic, so that its sender need not know where the
key lives. Only the copy in the key's own partition counts.
"""

from typing import Annotated, Any, Literal

import msgspec

from streamthresh.errors import Cause, InputError, Refusal
from streamthresh.events import MAX_NAME_LENGTH
from streamthresh.threshold.stream import Stream
from streamthresh.updates import StreamId, Update

Verb = Literal["pin", "unpin", "reset", "forget", "inspect"]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class Order(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    schema: Literal[1] = 1
    order: Verb
    key: _Name
    model: _Name | None = None
    threshold: float | None = None
    id: _Name | None = None  # comes back in the reply

    def __post_init__(self) -> None:
        if (self.order == "pin") != (self.threshold is not None):
            raise InputError("`pin` needs a finite `threshold`, and no other order takes one")

    @property
    def stream(self) -> StreamId:
        return StreamId(self.key, self.model)

    @classmethod
    def from_json(cls, payload: bytes | None) -> "Order":
        try:
            return msgspec.json.decode(payload or b"", type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refusal(Cause.INVALID, f"not an order that this release knows: {error}") from None


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    id: str | None
    error: str | None = None
    result: Any = None


def find_stream(order: Order, streams: dict[StreamId, Stream]) -> Stream:
    """Raises `InputError`, because an order for a misspelt key must not look as if it had worked."""
    if stream := streams.get(order.stream):
        return stream
    models = sorted(
        repr(other.model) if other.model else "none" for other in streams if other.key == order.key
    )
    if not models:
        raise InputError(f"no stream has the key {order.key!r}")
    raise InputError(f"name one of the models of {order.key!r} with --model; it has {', '.join(models[:20])}")


def steer(order: Order, stream: Stream, ts: int | None) -> Update:
    """Carries out one of the orders that publish an update."""
    if order.threshold is not None:
        return stream.pin(order.threshold, ts)
    return stream.unpin(ts) if order.order == "unpin" else stream.reset(ts)
