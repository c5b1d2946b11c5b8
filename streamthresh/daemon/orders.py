"""What each of an operator's orders does to a stream."""

from streamthresh.errors import InputError
from streamthresh.kafka.orders import Order
from streamthresh.threshold.stream import Stream
from streamthresh.updates import StreamId, Update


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
