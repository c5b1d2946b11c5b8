"""The decisions topic: one record per pair, with the verdict and the threshold that gave it."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamthresh.daemon.outbox import Message
from streamthresh.errors import Cause, Refusal
from streamthresh.events import Event
from streamthresh.pipeline import Judged

MAX_ID_BYTES = 1024


class Decision(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    schema: int
    key: str
    model: str | None
    id: Any
    index: int
    ts: int | None
    distance: float | None = None
    similarity: float | None = None
    match: bool
    threshold: float | None
    seq: int | None


def pair_ids(event: Event) -> list[Any]:
    """A batch's `id` is a list with one for each pair, or else one for them all. Raises `Refusal`."""
    one_each = isinstance(event.id, list) and len(event.id) == event.size and type(event.values) is not float
    ids = event.id if one_each else [event.id]
    # A shared id is written once per pair, so one record could otherwise become terabytes.
    if any(len(msgspec.json.encode(each)) > MAX_ID_BYTES for each in ids):
        raise Refusal(Cause.TOO_LARGE, f"with --decisions-topic an `id` may take {MAX_ID_BYTES:,} bytes")
    return ids if one_each else ids * event.size


def decisions(topic: str, event: Event, ids: list[Any], judged: Judged) -> Iterator[Message]:
    stream, similar = judged.stream, event.kind == "similarity"
    record_key = stream.record_key.encode()
    columns = (column.tolist() for column in (judged.scores, judged.matches, judged.thresholds, judged.seqs))
    for index, (pair_id, score, match, threshold, seq) in enumerate(zip(ids, *columns, strict=True)):
        decision = Decision(
            schema=1,
            key=stream.key,
            model=stream.model,
            id=pair_id,
            index=index,
            ts=event.ts,
            distance=None if similar else score,
            similarity=score if similar else None,
            match=match,
            threshold=threshold,  # NaN, for none, is written as null
            seq=seq or None,
        )
        yield Message(topic, msgspec.json.encode(decision), record_key)
