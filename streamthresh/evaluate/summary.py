"""The few lines with which `fit` and `replay` end."""

from collections import Counter
from collections.abc import Iterator, Mapping

from streamthresh.files.text import counted, printable
from streamthresh.threshold.stream import Stream
from streamthresh.updates import StreamId, Update

_LISTED_STREAMS = 5


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def standing(update: Update | None) -> str:
    """What a stream's last update says, in a phrase."""
    if update is None:
        return "too few pairs for a first update"
    status = f"{update.status}: {update.reason}" if update.reason else update.status
    if update.threshold is None:
        return f"no threshold ({status})"
    return f"a match is {update.match_when} {number(update.threshold)} ({status}{', stale' * update.stale})"


def summarise(streams: Mapping[StreamId, Stream], drifts: int) -> Iterator[str]:
    pairs = sum(stream.pairs_seen for stream in streams.values())
    updates = sum(stream.latest.seq for stream in streams.values() if stream.latest)
    yield (
        f"Replayed {counted(pairs, 'pair')} in {counted(len(streams), 'stream')}: "
        f"{counted(updates, 'update')}, {counted(drifts, 'drift')}. At the end:"
    )
    if len(streams) <= _LISTED_STREAMS:
        for name, stream in streams.items():
            yield f"  {printable(name.record_key, 60)}: {standing(stream.latest)}"
    else:
        statuses = Counter(
            stream.latest.status if stream.latest else "warming_up" for stream in streams.values()
        )
        yield "  " + ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
