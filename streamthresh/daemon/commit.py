"""The order of a transaction's steps, on a thread of its own so that the next records need not wait.

A crash before the last step costs nothing: the broker aborts the transaction, and whoever owns the
partitions next starts from the one before. The steps are methods so that tests can crash at each.
"""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

from kafka import KafkaProducer, OffsetAndMetadata
from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError
from kafka.producer.future import FutureRecordMetadata
from kafka.structs import ConsumerGroupMetadata

from streamthresh.daemon.metrics import Metrics
from streamthresh.daemon.outbox import Outbox
from streamthresh.daemon.topics import MAX_MESSAGE_BYTES, Layout
from streamthresh.kafka.cluster import Cluster, ClusterError, Unreachable, close_now

# More records than this come from one step that cannot be split, such as a mass expiry.
_LARGE_TRANSACTION = 20_000


class CommitFailed(Exception):
    """A transaction may or may not have committed, so only Kafka knows the state now."""


class CommitHung(ClusterError):
    """kafka-python waits for ever on a commit, and nothing but the end of the process stops it."""


class Committer:
    """Has at most one transaction in flight. After a failure it must be closed and replaced.

    kafka-python keeps the offsets of a rejected transaction and sends them with the next, which would skip
    input. A new producer has none, and under the same id it aborts whatever the old one left open.
    """

    def __init__(self, cluster: Cluster, layout: Layout, transactional_id: str, metrics: Metrics) -> None:
        self._config = layout.config
        self._metrics = metrics
        self._health = metrics.health
        self._in_flight: Future[None] | None = None
        self.started_at = -float("inf")
        self.has_committed = False
        self._new_producer = partial(
            cluster.producer,
            transactional_id=transactional_id,
            linger_ms=5,
            # A topic's limit is on whole batches.
            batch_size=min(256 << 10, *map(layout.largest_message, self._config.own_topics)),
            max_request_size=MAX_MESSAGE_BYTES,
            # A transaction often starts while the broker still closes the last, and must then ask again.
            retry_backoff_ms=10,
        )
        self._connect(self._config.session_timeout)

    def start(self, outbox: Outbox, membership: ConsumerGroupMetadata) -> None:
        """Starts the next transaction, once the last has committed."""
        self.finish()
        self.started_at = time.monotonic()
        self._in_flight, self._health.committing = Future(), True
        # Not an executor's thread: the process must be able to end while this one hangs.
        arguments = (outbox, membership, self._in_flight)
        threading.Thread(target=self._run, args=arguments, name="commit", daemon=True).start()

    def is_busy(self) -> bool:
        """Raises `CommitFailed` or `CommitHung` for the transaction in flight."""
        if self._in_flight is None:
            return False
        if not self._in_flight.done():
            self.watch()
            return True
        try:
            self._in_flight.result()
        except AuthorizationError:
            raise
        except (KafkaError, Unreachable) as error:
            raise CommitFailed(f"{error!r}") from error
        self._in_flight, self.has_committed = None, True
        return False

    def watch(self) -> None:
        """Raises `CommitHung`. Whoever waits for anything must keep calling this."""
        timeout = self._config.commit_timeout
        if self._health.committing and time.monotonic() - self.started_at > timeout:
            raise CommitHung(f"a commit has hung for {timeout:g} s (--commit-timeout)")

    def finish(self) -> None:
        while self.is_busy():
            self.linger(0.5)

    def linger(self, seconds: float) -> None:
        """Gives the transaction in flight this long to end. Raises nothing, and is safe on any thread."""
        if (in_flight := self._in_flight) is not None:
            wait([in_flight], seconds)

    def close(self) -> None:
        close_now(self._producer)

    def _connect(self, transaction_seconds: float) -> None:
        self._transaction_seconds = transaction_seconds
        self._producer: KafkaProducer = self._new_producer(
            transaction_timeout_ms=int(transaction_seconds * 1000)
        )
        try:
            self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def _run(self, outbox: Outbox, membership: ConsumerGroupMetadata, outcome: Future[None]) -> None:
        try:
            self._begin(outbox)
            receipts = self._write(outbox)
            self._confirm(receipts)
            self._claim(outbox, membership)
            self._end()
        except Exception as error:
            self._health.committing = False
            outcome.set_exception(error)
        else:
            self._health.committing = False
            self._metrics.committed(outbox.tally, time.monotonic() - self.started_at)
            outcome.set_result(None)

    def _begin(self, outbox: Outbox) -> None:
        """A dead instance's open transaction holds up all readers until it times out, so few get long."""
        is_large = len(outbox.messages) > _LARGE_TRANSACTION
        seconds = self._config.longest_transaction if is_large else self._config.session_timeout
        if seconds != self._transaction_seconds:
            self.close()
            self._connect(seconds)
        self._producer.begin_transaction()

    def _write(self, outbox: Outbox) -> list[FutureRecordMetadata]:
        return [self._producer.send(*message) for message in outbox.messages]

    def _confirm(self, receipts: list[FutureRecordMetadata]) -> None:
        """Waits until the broker has every record.

        `flush` does not raise for a failed record. Nor, always, does the commit: when the transaction has
        timed out, kafka-python takes a new epoch, and may then report the lost transaction as committed.
        """
        while receipts:
            with suppress(KafkaTimeoutError):
                self._producer.flush(timeout=0.5)
            receipts = [receipt for receipt in receipts if not receipt.succeeded()]
            for receipt in receipts:
                if receipt.failed():
                    raise receipt.exception

    def _claim(self, outbox: Outbox, membership: ConsumerGroupMetadata) -> None:
        """Adds the input offsets. This is the fence: the broker refuses a generation that has passed."""
        offsets = {source: OffsetAndMetadata(offset) for source, offset in outbox.offsets.items()}
        self._producer.send_offsets_to_transaction(offsets, membership)

    def _end(self) -> None:
        self._producer.commit_transaction()
