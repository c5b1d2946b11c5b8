"""Sends pair events to the daemon's input topic."""

import threading
from contextlib import suppress
from typing import Any, Self

from kafka.errors import KafkaError, KafkaTimeoutError

from streamthresh import events
from streamthresh.kafka.cluster import Cluster, ClusterError

# About what the client keeps in memory for one record, beside its bytes.
_RECORD_OVERHEAD = 1024


class Sender:
    """Checks events, and sends them in the background and in order. Any thread may call it.

    An event that Kafka did not take raises `ClusterError` from the next `send`, `flush` or `close`.

    Args:
        cluster: The bootstrap servers, or a `Cluster` for TLS and SASL.
        topic: The daemon's input topic, which must exist.
        model: The model that makes your scores or embeddings.
        binary: Send MessagePack, with arrays as raw bytes, instead of JSON.
        max_unsent_bytes: `send` waits while this much is still on its way.
        timeout: Seconds to wait for that room, and for Kafka to take an event.
    """

    def __init__(
        self,
        cluster: Cluster | str,
        topic: str,
        *,
        model: str | None = None,
        binary: bool = False,
        max_unsent_bytes: int = 32 << 20,
        timeout: float = 60.0,
    ) -> None:
        self._topic = topic
        self._model = model
        self._binary = binary
        self._max_unsent = max_unsent_bytes
        self._timeout = timeout
        self._settled = threading.Condition()
        self._unsent = 0
        self._failures = 0
        self._last_failure: BaseException | None = None
        self._producer = (Cluster(cluster) if isinstance(cluster, str) else cluster).producer(
            linger_ms=5,
            batch_size=256 << 10,
            max_request_size=events.MAX_RECORD_BYTES + _RECORD_OVERHEAD,
            max_block_ms=timeout * 1000,
            delivery_timeout_ms=timeout * 1000,
            request_timeout_ms=timeout * 500,
        )

    def send(
        self,
        key: str = events.DEFAULT_KEY,
        *,
        distance: Any = None,
        similarity: Any = None,
        embeddings: Any = None,
        inputs: Any = None,
        same: Any = None,
        subject: Any = None,
        reference: bool = False,
        id: Any = None,
        ts: int | None = None,
    ) -> None:
        """Queue one pair or a batch. Values may be arrays; an image may be the bytes of a PNG or JPEG.

        Raises InputError for a malformed event. Whatever it raises, this event was not queued.
        """
        values = {"distance": distance, "similarity": similarity, "embeddings": embeddings, "inputs": inputs}
        notes = {"same": same, "subject": subject, "reference": reference or None, "id": id, "ts": ts}
        given = {"key": key, "model": self._model} | values | notes
        fields = {name: value for name, value in given.items() if value is not None}
        # Checked in binary form, because JSON would write a NaN as null.
        packed = events.encode(fields, binary=True)
        record_key = events.decode(packed).stream.key.encode()
        payload = packed if self._binary else events.encode(fields)

        size = len(payload) + _RECORD_OVERHEAD
        self._reserve(size)
        try:
            delivery = self._producer.send(self._topic, payload, record_key)
        except KafkaError as error:
            self._settle(size)
            hint = " Does the topic exist?" if isinstance(error, KafkaTimeoutError) else ""
            raise ClusterError(f"cannot send to {self._topic!r}: {error}{hint}") from error
        delivery.add_both(self._settle, size)

    def flush(self) -> None:
        """Wait until Kafka has taken every queued event."""
        with self._settled:
            # The client gives up on each event after the timeout; the second one is a safety net.
            done = self._settled.wait_for(lambda: self._unsent == 0, 2 * self._timeout)
            self._raise_failures()
        if not done:
            raise ClusterError(f"Kafka has not confirmed every event for {self._topic!r}")

    def close(self) -> None:
        """Flush, then disconnect."""
        try:
            self.flush()
        finally:
            with suppress(KafkaTimeoutError):  # `flush` has reported it
                self._producer.close(timeout=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reserve(self, size: int) -> None:
        with self._settled:
            has_room = self._settled.wait_for(
                lambda: self._unsent == 0 or self._unsent + size <= self._max_unsent, self._timeout
            )
            self._raise_failures()
            if not has_room:
                raise ClusterError(f"Kafka took no event for {self._topic!r} in {self._timeout:g} s")
            self._unsent += size

    def _settle(self, size: int, outcome: object = None) -> None:
        with self._settled:
            self._unsent -= size
            if isinstance(outcome, BaseException):
                self._failures += 1
                self._last_failure = outcome
            self._settled.notify_all()

    def _raise_failures(self) -> None:
        count, self._failures = self._failures, 0
        if count:
            message = f"Kafka did not confirm {count} event(s) for {self._topic!r}: {self._last_failure}"
            raise ClusterError(message) from self._last_failure
