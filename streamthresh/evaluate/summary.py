"""The few lines with which `fit` and `replay` end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from streamthresh.files.text import counted, printable
from streamthresh.threshold.stream import Stream
from streamthresh.updates import Reason, StreamId, Update

_LISTED_STREAMS = 5
_MEANINGS = {
    "too_few_pairs": "under --min-pairs",
    "no_valley": "no dip between two humps",
    "one_class": "the scores form one hump",
    "ambiguous": "more than one cut would fit",
    "poor_separation": "the humps overlap too much",
    "mix_shift": "only the share of matches changed",
    "tail_unknown": "too few non-matches for that rate",
}


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def standing(update: Update | None) -> str:
    """What a stream's last update says, in a phrase."""
    if update is None:
        return "too few pairs for a first update"
    if update.reason is None:
        status: str = update.status
    else:
        status = f"{update.status}{', stale' * update.stale}: {explained(update.reason)}"
    if update.threshold is None:
        return f"no threshold ({status})"
    return f"a match is {update.match_when} {number(update.threshold)} ({status})"


def explained(reason: str) -> str:
    return f"{reason}, {_MEANINGS[reason]}" if reason in _MEANINGS else reason


def summarise(streams: Mapping[StreamId, Stream], references: int, drifts: int | None) -> Iterator[str]:
    """`drifts` is None for a fit, which watches for none."""
    pairs = counted(sum(stream.pairs_seen for stream in streams.values()), "pair")
    if references:
        pairs += f" and {counted(references, 'reference pair')}"
    pairs += f" in {counted(len(streams), 'stream')}"
    updates = sum(stream.latest.seq for stream in streams.values() if stream.latest)
    if drifts is None:
        yield f"Fitted {pairs}:"
    else:
        yield f"Replayed {pairs}: {counted(updates, 'update')}, {counted(drifts, 'drift')}. At the end:"
    if len(streams) <= _LISTED_STREAMS:
        for name, stream in streams.items():
            yield f"  {stream_name(name)}: {standing(stream.latest)}"
    else:
        yield "  " + tally_of_statuses(stream.latest for stream in streams.values())
    if not updates:
        yield "No stream reached --refit-every pairs. For so short a file, use `streamthresh fit`."


def status_word(update: Update | None) -> str:
    """`ok`, or the reason why not."""
    return (update.reason or "ok") if update else Reason.TOO_FEW_PAIRS.value


def tally_of_statuses(updates: Iterable[Update | None]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(map(status_word, updates)).most_common())


def stream_name(stream: StreamId) -> str:
    return " \N{MIDDLE DOT} ".join(printable(part, 80) for part in stream if part is not None)
