"""Polled records as events, with the encoder's device at work in the meantime."""

from collections.abc import Callable, Iterator
from itertools import groupby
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
    for _, same_source in groupby(records, attrgetter("topic", "partition")):
        run: list[ConsumerRecord] = []
        size = 0
        for record in same_source:
            run.append(record)
            size += record.serialized_value_size
            if size >= _RUN_BYTES or len(run) == _RUN_RECORDS:
                yield run
                run, size = [], 0
        if run:
            yield run


def start_reading(records: list[ConsumerRecord], layout: Layout, encoder: PairEncoder | None) -> Run:
    """Decodes a run of the input or repartition topic, and hands its `inputs` to the device."""
    routed = records[0].topic != layout.config.input_topic
    keyed = layout.partitions > 1 and not layout.config.repartition
    partition, home = records[0].partition, layout.home
    events: list[Event | Refusal] = []
    for record in records:
        try:
            if routed:
                event = routing.unwrap(record)
            else:
                event = read_record(record.key, record.value, record.timestamp, keyed)
                if keyed and home(event.key) != partition:
                    raise _misplaced(str(event.key), partition, layout)
            events.append(event)
        except Refusal as refusal:
            events.append(refusal)
    # With no encoder, the pipeline itself refuses `inputs`.
    return Run(records, (lambda: events) if encoder is None else embed(events, encoder))


def _misplaced(key: str, partition: int, layout: Layout) -> Refusal:
    return Refusal(
        Cause.WRONG_KEY,
        f"the key {key!r} came in partition {partition}, and {layout.config.partitioner} puts it in "
        f"{layout.home(key)}. Let --partitioner name the senders' partitioner (librdkafka's default is "
        "crc32), or run with --repartition",
    )
