"""Polled records as events, with the encoder's device at work in the meantime."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from kafka.consumer.fetcher import ConsumerRecord

from streamthresh.daemon import routing
from streamthresh.daemon.topics import Layout
from streamthresh.errors import Cause, Refusal
from streamthresh.events import Event
from streamthresh.pipeline import PairEncoder, embed
from streamthresh.records import read_record

# Work comes in runs of about this size, so that a large poll delays neither a commit nor a stop.
_RUN_BYTES = 1 << 20
_RUN_RECORDS = 2000


class Run(NamedTuple):
    """Neighbouring records of one partition. `events` waits for the device."""

    records: list[ConsumerRecord]
    events: Callable[[], list[Event | Refusal]]


def runs(records: list[ConsumerRecord]) -> Iterator[list[ConsumerRecord]]:
    """Cuts up one partition's share of a poll."""
    start = 0
    while run := records[start : start + _RUN_RECORDS]:
        ends = list(accumulate(map(attrgetter("serialized_value_size"), run)))
        del run[bisect_left(ends, _RUN_BYTES) + 1 :]
        start += len(run)
        yield run


def start_reading(records: list[ConsumerRecord], layout: Layout, encoder: PairEncoder | None) -> Run:
    """Decodes a run of the input or repartition topic, and hands its `inputs` to the device."""
    events = [read(record, layout) for record in records]
    # With no encoder, the pipeline itself refuses `inputs`.
    return Run(records, (lambda: events) if encoder is None else embed(events, encoder))


def read(record: ConsumerRecord, layout: Layout) -> Event | Refusal:
    try:
        if record.topic != layout.config.input_topic:
            return routing.unwrap(record)
        event = read_record(record.key, record.value, record.timestamp, layout.keyed)
    except Refusal as refusal:
        return refusal
    if layout.keyed and layout.home(event.key) != record.partition:
        return _misplaced(str(event.key), record.partition, layout)
    return event


def _misplaced(key: str, partition: int, layout: Layout) -> Refusal:
    return Refusal(
        Cause.WRONG_KEY,
        f"the key {key!r} came in partition {partition}, and {layout.config.partitioner} puts it in "
        f"{layout.home(key)}. Let --partitioner name the senders' partitioner (librdkafka's default is "
        "crc32), or run with --repartition",
    )
