"""Sends a file's rows to a topic, at a set rate and with a bounded number in flight."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from kafka import KafkaProducer
from kafka.errors import KafkaError
from kafka.serializer import Serializer
from msgspec.structs import replace

from streamthresh.errors import InputError, Refusal
from streamthresh.events import Event, encode
from streamthresh.files.recording import Header, Record, from_blob
from streamthresh.files.rows import BadRows, Row
from streamthresh.kafka.cluster import Cluster, ClusterError
from streamthresh.kafka.partitioners import Partitioner, place

# kafka-python puts no bound on unsent data.
_MAX_UNSENT_BYTES = 4 * 2**20
_BYTES_PER_RECORD = 512
# Large enough that the topic's own limit is the one that counts.
_MAX_REQUEST_BYTES = 64 * 2**20


class _Unwrap(Serializer):  # type: ignore[misc]
    """Values travel in a tuple, because `send` refuses a tombstone without a key, which Kafka allows."""

    def serialize(self, topic: str, headers: object, data: tuple[bytes | None]) -> bytes | None:
        return data[0]


class RowSender:
    """Makes a record of each row. `finish` waits until the broker has them all."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        bad_rows: BadRows,
        *,
        binary: bool,
        key: str,
        rate: float | None,
        partitioner: Partitioner,
    ) -> None:
        self.sent = 0
        self._cluster, self._topic, self._bad_rows = cluster, topic, bad_rows
        self._binary, self._key, self._rate = binary, key, rate
        self._partitioner = partitioner
        self._producer: KafkaProducer = cluster.producer(
            linger_ms=5,
            batch_size=256 * 2**10,
            max_request_size=_MAX_REQUEST_BYTES,
            value_serializer=_Unwrap(),
        )
        self._partitions = 0
        self._unsent_bytes = 0
        self._due = 0.0
        self._null_headers = 0
        self._failures: list[tuple[int, BaseException]] = []

    def send(self, row: Row) -> None:
        if row.recorded:
            self._send(row.line, row.payload, **self._as_recorded(*row.recorded))
        elif isinstance(row.event, Refusal):
            self._bad_rows.add(row.line, row.event)
        else:
            self._ensure_topic(1)
            event, original = row.event, row.payload
            if event.pool and not event.key:  # the record's key names the pool, so it cannot name the key
                event, original = replace(event, key=self._key), None
            record_key = event.pool or event.key or self._key
            self._send(row.line, self._payload(event, original), key=record_key.encode())

    def finish(self) -> None:
        self._flush()
        self._bad_rows.require_some(self.sent)

    def warnings(self) -> Iterator[str]:
        yield from self._bad_rows.warnings()
        if self._null_headers:
            yield "Null header values were sent as empty ones, because kafka-python cannot send them."

    def close(self) -> None:
        self._producer.close()

    def _as_recorded(self, header: Header, record: Record) -> dict[str, Any]:
        if record.partition >= header.partitions:
            raise InputError(
                f"the recording has {header.partitions} partitions, and a record of {record.partition}"
            )
        if self._binary:
            raise InputError("a recording is sent byte for byte, so --binary does not apply")
        # Retention goes by timestamps, so a new topic would soon drop an old recording unread.
        self._ensure_topic(header.partitions, {"retention.ms": "-1"})
        self._null_headers += sum(value is None for _, value in record.headers)
        return {
            "key": from_blob(record.key),
            "partition": record.partition,
            "timestamp_ms": None if record.timestamp == -1 else record.timestamp,
            "headers": [(name, from_blob(value) or b"") for name, value in record.headers],
        }

    def _payload(self, event: Event, original: bytes | None) -> bytes:
        if not self._binary:
            return original or encode(event.to_fields())
        fields = event.to_fields()
        if event.kind == "inputs":
            fields["inputs"] = [_compact(side) for side in fields["inputs"]]
        return encode(fields, binary=True)

    def _ensure_topic(self, partitions: int, configs: dict[str, str] | None = None) -> None:
        self._partitions = self._partitions or self._cluster.ensure_topic(self._topic, partitions, configs)
        if self._partitions < partitions:
            raise InputError(
                f"the recording has {partitions} partitions and {self._topic!r} has {self._partitions}; "
                "name a topic with as many, or a new one"
            )

    def _send(self, line: int, value: bytes | None, **record: Any) -> None:
        self._keep_pace()
        fail = partial(self._fail, line)
        try:
            if "partition" not in record:
                record["partition"] = place(self._producer, self._topic, record["key"], self._partitioner)
            self._producer.send(self._topic, (value,), **record).add_errback(fail)
        except KafkaError as error:
            fail(error)
        self.sent += 1
        self._unsent_bytes += _BYTES_PER_RECORD + len(value or b"")
        if self._failures or self._unsent_bytes > _MAX_UNSENT_BYTES:
            self._flush()

    def _keep_pace(self) -> None:
        if self._rate is None:
            return
        now = time.monotonic()
        # Catch up on sleep's jitter, but never answer a long stall with a flood.
        self._due = max(self._due, now - 0.1) if self.sent else now
        if self._due > now:
            time.sleep(self._due - now)
        self._due += 1 / self._rate

    def _fail(self, line: int, error: BaseException) -> None:
        self._failures.append((line, error))

    def _flush(self) -> None:
        self._producer.flush()
        self._unsent_bytes = 0
        if self._failures:
            line, error = min(self._failures, key=lambda failure: failure[0])
            raise ClusterError(
                f"{self._bad_rows.name}, line {line}: Kafka did not take it: {error}. "
                f"{self.sent - len(self._failures):,} other records were sent"
            )


def _compact(side: Any) -> Any:
    """Nested lists as an array, in bytes if they are pixels. The encoder judges anything else."""
    try:
        array = np.asarray(side) if isinstance(side, list) and not isinstance(side[0], str) else None
    except (ValueError, IndexError):
        return side
    if array is None or array.dtype.kind not in "iuf" or not array.size:
        return side
    is_pixels = array.dtype.kind != "f" and array.min() >= 0 and array.max() <= 255
    return array.astype(np.uint8) if is_pixels else array
