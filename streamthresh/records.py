"""A Kafka record as an event. The daemon and the replay of a recording read records alike."""

from streamthresh.errors import Cause, Refusal
from streamthresh.events import Event, decode

NO_TIMESTAMP = -1


def read_record(key: bytes | None, value: bytes | None, timestamp: int | None, keyed: bool) -> Event:
    """Raises `Refusal`. `keyed` says that the record's key chose among several partitions."""
    try:
        name = key.decode() if key else None
    except UnicodeDecodeError:
        name = None
    event = decode(value, name, None if timestamp == NO_TIMESTAMP else timestamp)
    if keyed and (name is None or event.key != name):
        problem = "has no text key" if name is None else f"has the key {name!r} and its event {event.key!r}"
        raise Refusal(
            Cause.WRONG_KEY,
            f"the record {problem}. On a topic of several partitions a record needs its event's key, "
            "unless the daemon runs with --repartition",
        )
    if key and event.key is None:
        raise Refusal(Cause.WRONG_KEY, "the record's key is not UTF-8 text, and its event has no `key`")
    return event
