"""Reads a span of a topic, record by record, for a recording."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import OffsetOutOfRangeError

from streamthresh.errors import InputError, Refusal
from streamthresh.files.recording import VERSION, Header, Record, to_blob
from streamthresh.kafka import batches
from streamthresh.kafka.cluster import ClusterError
from streamthresh.records.schemas import RegistryError, Schema, schema_id

log = logging.getLogger(__name__)

_POLL_MS = 200
_REGISTRY_RETRY_SECONDS = 1.0
_NO_END = 2**63


@dataclass(frozen=True)
class Span:
    """What to read of each partition. Starts are included and ends are not; times are in milliseconds."""

    partitions: tuple[int, ...] = ()
    from_offset: int | None = None
    until_offset: int | None = None
    from_time: int | None = None
    until_time: int | None = None
    # Wait for records that are not there yet.
    follow: bool = False

    def __post_init__(self) -> None:
        if self.from_offset is not None and self.from_time is not None:
            raise InputError("give --from-offset or --from-time, not both")
        for unit, start, end in (
            ("offset", self.from_offset, self.until_offset),
            ("time", self.from_time, self.until_time),
        ):
            if start is not None and end is not None and start >= end:
                raise InputError(f"--from-{unit} must come before --until-{unit}")


class Recorder:
    """The consumer must have no group, and must raise rather than skip when offsets have aged out."""

    def __init__(
        self,
        consumer: KafkaConsumer,
        topic: str,
        span: Span,
        *,
        patience: float = 60,
        fetch_schema: Callable[[int], Schema] | None = None,
    ) -> None:
        numbers = consumer.partitions_for_topic(topic)
        if not numbers:
            raise InputError(f"there is no topic {topic!r}")
        if missing := set(span.partitions) - numbers:
            raise InputError(f"{topic!r} has partitions 0 to {len(numbers) - 1}, and no {min(missing)}")
        self.header = Header(version=VERSION if fetch_schema else 1, topic=topic, partitions=len(numbers))
        self._fetch_schema = fetch_schema
        self._schemas_met: set[int] = set()
        self._consumer, self._span, self._patience = consumer, span, patience
        self._partitions = [TopicPartition(topic, n) for n in sorted(set(span.partitions) or numbers)]
        consumer.assign(self._partitions)

        starts = self._find_starts()
        for partition, offset in starts.items():
            consumer.seek(partition, offset)
        self._ends = dict.fromkeys(starts, _NO_END if span.until_offset is None else span.until_offset)
        self._following = True
        self._settle_ends()
        # Offsets rather than records, so a little too many: transactions' markers have offsets too.
        self.expected = None if self._following else sum(max(self._ends[p] - starts[p], 0) for p in starts)

    def polls(self) -> Iterator[Sequence[Record | Schema]]:
        """The span's records, a poll at a time, after the schemas that they need.

        Empty polls let the caller stop.
        """
        last_progress = time.monotonic()
        positions: dict[TopicPartition, int] = {}
        while True:
            self._settle_ends()
            previous, positions = positions, {p: self._consumer.position(p) for p in self._partitions}
            # Markers are never returned, so only the position can prove that the end has been reached.
            done = [partition for partition, offset in positions.items() if offset >= self._ends[partition]]
            if len(done) == len(positions):
                return
            self._consumer.pause(*done)
            if self._following or positions != previous:
                last_progress = time.monotonic()
            elif time.monotonic() - last_progress > self._patience:
                raise ClusterError(f"nothing came for {self._patience:g} s; the recording is incomplete")
            try:
                polled = self._consumer.poll(timeout_ms=_POLL_MS)
            except OffsetOutOfRangeError as error:
                raise ClusterError(f"records aged out before they could be recorded: {error}") from None
            wanted = [each for partition, batch in polled.items() for each in self._within(partition, batch)]
            if new := set(_schema_ids(wanted)) - self._schemas_met:
                yield from self._schemas(sorted(new))
                last_progress = time.monotonic()
            yield list(map(_as_recorded, wanted))

    def _schemas(self, numbers: list[int]) -> Iterator[list[Schema]]:
        if self._fetch_schema is None:
            if not self._schemas_met:
                log.warning("these records need schemas: give --schema-registry URL to record those too")
            self._schemas_met.update(numbers)
            return
        away_since = None
        while numbers:
            try:
                with suppress(Refusal):  # there is no such schema, so a replay refuses what the daemon did
                    yield [self._fetch_schema(numbers[0])]
                    self._schemas_met.add(numbers[0])
                del numbers[0]
            except RegistryError as error:
                if away_since is None:
                    away_since = time.monotonic()
                    log.warning("waiting: %s", error)
                if not self._following and time.monotonic() - away_since > self._patience:
                    raise ClusterError(f"{error}; the recording is incomplete") from None
                time.sleep(_REGISTRY_RETRY_SECONDS)
                yield []

    def _within(self, partition: TopicPartition, batch: list[ConsumerRecord]) -> Iterator[ConsumerRecord]:
        until_time = self._span.until_time
        for record in batch:
            if until_time is not None and record.timestamp >= until_time:
                self._ends[partition] = min(self._ends[partition], record.offset)
            if record.offset >= self._ends[partition]:
                return
            if batches.is_stand_in(record):
                log.warning(
                    "left out partition %d, offset %d: %s", partition[1], record.offset, batches.TOO_LARGE
                )
                continue
            yield record

    def _find_starts(self) -> dict[TopicPartition, int]:
        if self._span.from_time is not None:
            return self._offsets_at(self._span.from_time)
        starts: dict[TopicPartition, int] = self._consumer.beginning_offsets(self._partitions)
        if (wanted := self._span.from_offset) is None:
            return starts
        for partition, first in starts.items():
            if first > wanted:
                log.warning("partition %d starts at offset %d: earlier ones are gone", partition[1], first)
        ends = self._consumer.end_offsets(self._partitions)
        if wanted > max(ends.values()):
            raise InputError(f"offset {wanted} is past the topic's end, {max(ends.values())}")
        if self._span.follow and wanted > min(ends.values()):
            raise InputError(f"offset {wanted} is past the end of some partitions; choose with --partition")
        return {partition: min(max(first, wanted), ends[partition]) for partition, first in starts.items()}

    def _settle_ends(self) -> None:
        """Fix where each partition ends, as soon as no more records are awaited."""
        until_time = self._span.until_time
        time_is_up = until_time is not None and time.time() * 1000 >= until_time
        if self._following and (time_is_up or not self._span.follow):
            self._following = False
            self._ends = {p: min(end, self._ends[p]) for p, end in self._offsets_at(until_time).items()}

    def _offsets_at(self, timestamp: int | None) -> dict[TopicPartition, int]:
        """Each partition's first offset at or after a time, else its present end."""
        offsets: dict[TopicPartition, int] = self._consumer.end_offsets(self._partitions)
        if timestamp is not None:
            found = self._consumer.offsets_for_times(dict.fromkeys(self._partitions, timestamp))
            offsets |= {partition: first.offset for partition, first in found.items() if first}
        return offsets


def _schema_ids(records: Iterable[ConsumerRecord]) -> Iterator[int]:
    """A key counts as framed only beside a framed value: a binary number may start with a zero too."""
    for record in records:
        if (of_value := schema_id(record.value)) is not None:
            yield of_value
            if (of_key := schema_id(record.key)) is not None:
                yield of_key


def _as_recorded(record: ConsumerRecord) -> Record:
    key, value = to_blob(record.key), to_blob(record.value)
    headers = [(name, to_blob(data)) for name, data in record.headers]
    return Record(record.partition, record.offset, record.timestamp, key, value, headers)
