"""Poll, count, commit.

Three things overlap with the counting: the next fetch, the device's work on the next run of records, and
the last transaction. A task is therefore ahead of Kafka, and after a failed commit all are thrown away.
"""

import logging
import time
from collections.abc import Callable
from itertools import chain

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaTimeoutError, OffsetOutOfRangeError
from kafka.structs import ConsumerGroupMetadata

from streamthresh.daemon.commit import CommitFailed, Committer
from streamthresh.daemon.group import Group
from streamthresh.daemon.intake import Run, runs, start_reading
from streamthresh.daemon.metrics import Metrics
from streamthresh.daemon.outbox import Outbox
from streamthresh.daemon.recovery import Recovery
from streamthresh.daemon.singles import read_singles
from streamthresh.daemon.task import Task
from streamthresh.errors import InputError
from streamthresh.kafka.cluster import ClusterError
from streamthresh.pipeline import PairEncoder

log = logging.getLogger(__name__)

# With this much unsent, the loop waits for the transaction in flight. The producer has no bound of its own.
_MAX_MESSAGES = 5000
_MAX_PAYLOAD_BYTES = 16 << 20
_MAX_FAILURES_IN_A_ROW = 20
_SURVEY_SECONDS = 5.0


class Loop:
    """One consumer's time in the group."""

    def __init__(
        self,
        recovery: Recovery,
        new_committer: Callable[[], Committer],
        encoder: PairEncoder | None,
        metrics: Metrics,
    ) -> None:
        self._recovery, self._new_committer = recovery, new_committer
        self._layout, self._config = recovery.layout, recovery.layout.config
        self._health, self._stop = recovery.health, recovery.stop
        self._encoder, self._metrics = encoder, metrics
        self._tasks: dict[int, Task] = {}
        self._membership: ConsumerGroupMetadata | None = None  # the one that the tasks are valid for
        self._on_device: Run | None = None
        self._next_survey = 0.0
        self._in_reach = True
        self._failures = 0

    def run(self) -> None:
        """Returns once it is told to stop, with all that it has counted committed."""
        self._committer = self._new_committer()
        try:
            # The group waits for us, so a transaction that ends before we rejoin is still in time.
            self._group = Group(self._recovery.cluster, self._layout, lambda: self._committer.linger(2))
            try:
                self._turn_until_stopped()
            finally:
                self._group.close()
        finally:
            self._committer.close()
            self._drop_tasks()

    def _turn_until_stopped(self) -> None:
        while not self._stop.is_set():
            try:
                self._turn()
            except CommitFailed as failure:
                self._start_over(failure)
        try:
            self._count_what_waits()
            self._commit()
            self._committer.finish()
        except CommitFailed as failure:
            log.warning("the last commit failed, so the next owner will redo its work: %s", failure)

    def _turn(self) -> None:
        try:
            polled = self._group.poll(self._poll_seconds(), self._may_wait)
        except OffsetOutOfRangeError as error:
            self._count_what_waits()
            self._skip_aged_out(error.args[0])
            return
        if self._group.membership is None:
            return
        if self._group.membership is not self._membership:
            self._take_assignment()
            return
        for run in chain.from_iterable(map(runs, polled)):
            if self._stop.is_set():
                return
            self._take(run)
        if not polled:
            self._count_what_waits()
        self._commit_if_due()
        if time.monotonic() > self._next_survey:
            self._survey()

    def _may_wait(self) -> bool:
        self._health.beat(ready=False)
        self._committer.watch()
        return not self._stop.is_set()

    def _poll_seconds(self) -> float:
        if self._on_device is not None:
            return 0
        if any(task.has_changes for task in self._tasks.values()):
            due_in = self._committer.started_at + self._config.commit_interval - time.monotonic()
            return min(max(due_in, 0.005), 0.25)
        return 0.25

    def _take(self, records: list[ConsumerRecord]) -> None:
        task = self._tasks[records[0].partition]
        if records[0].topic == self._config.topics.control:
            self._count_what_waits()
            task.take_orders(records)
        elif task.only_counts and (singles := read_singles(records)):
            self._count_what_waits()
            task.take_singles(records, singles)
            self._commit_if_due()
        else:
            run = start_reading(records, self._layout, self._encoder)
            self._count_what_waits()
            self._on_device = run

    def _count_what_waits(self) -> None:
        if self._on_device is None:
            return
        (records, wait), self._on_device = self._on_device, None
        task, events = self._tasks[records[0].partition], wait()
        # Decisions make a record out of every pair, so even one run could be too much for a transaction.
        step = 1 if self._config.decisions_topic else len(records)
        for start in range(0, len(records), step):
            task.take_events(records[start : start + step], events[start : start + step])
            self._commit_if_due()

    def _commit_if_due(self) -> None:
        self._health.beat(ready=self._in_reach)
        outboxes = [task.outbox for task in self._tasks.values()]
        busy = self._committer.is_busy()
        if (
            sum(len(outbox.messages) for outbox in outboxes) >= _MAX_MESSAGES
            or sum(outbox.payload_bytes for outbox in outboxes) >= _MAX_PAYLOAD_BYTES
            or (not busy and time.monotonic() - self._committer.started_at >= self._config.commit_interval)
        ):
            self._commit()

    def _commit(self) -> None:
        if self._membership is None or self._membership is not self._group.membership:
            return
        outbox = Outbox()
        for task in self._tasks.values():
            if task.has_changes:
                outbox.merge(task.drain())
        if outbox.offsets:
            self._committer.start(outbox, self._membership)

    def _take_assignment(self) -> None:
        self._count_what_waits()
        self._health.beat(ready=False)
        self._committer.finish()
        self._metrics.pipelines, self._metrics.lag = (), {}
        with self._metrics.restore_seconds.time():
            self._tasks = self._recovery.tasks(self._group, self._tasks)
        for task in self._tasks.values():
            self._group.resume(task.offsets)
        self._membership, self._next_survey = self._group.membership, 0.0
        self._metrics.pipelines = [task.state.pipeline for task in self._tasks.values()]
        self._metrics.rebalances.inc()
        streams = sum(len(pipeline.streams) for pipeline in self._metrics.pipelines)
        log.info("serving partitions %s with %d streams", sorted(self._tasks), streams)

    def _start_over(self, failure: CommitFailed) -> None:
        """Goes back to the last transaction. It stays in the group: leaving would fail others' commits."""
        self._metrics.commit_failures.inc()
        self._failures = 1 if self._committer.has_committed else self._failures + 1
        if self._failures == _MAX_FAILURES_IN_A_ROW:
            raise ClusterError(f"{self._failures} commits in a row have failed: {failure}")
        log.warning("a commit failed, so its work will be redone: %s", failure)
        self._drop_tasks()
        self._group.consumer.pause(*self._group.consumer.assignment())
        self._committer.close()
        self._committer = self._new_committer()
        self._stop.wait(0.1 * self._failures)

    def _drop_tasks(self) -> None:
        self._health.beat(ready=False)
        self._tasks, self._membership, self._on_device = {}, None, None
        self._metrics.pipelines, self._metrics.lag = (), {}

    def _skip_aged_out(self, offsets: dict[TopicPartition, int]) -> None:
        for source, first in self._group.consumer.beginning_offsets(list(offsets)).items():
            name, offset = f"{source.topic}[{source.partition}]", offsets[source]
            if first <= offset:
                raise InputError(
                    f"{name} ends before the group's offset {offset}. If the topic was made anew, "
                    "reset the group's offsets or start a new --group"
                )
            log.error(
                "%s: offsets %d to %d were deleted before they were read, and are LOST",
                name,
                offset,
                first - 1,
            )
            self._metrics.aged_out.inc(first - offset)
            self._tasks[source.partition].offsets[source] = first
            self._group.consumer.seek(source, first)

    def _survey(self) -> None:
        """Measures the lag, and moves past transaction markers, lest those alone seem to age out."""
        self._count_what_waits()
        consumer = self._group.consumer
        positions: dict[TopicPartition, int] = {}
        for task in self._tasks.values():
            for source in task.offsets:
                task.offsets[source] = consumer.position(source, timeout_ms=0) or task.offsets[source]
            positions |= task.offsets
        was_in_reach = self._in_reach
        try:
            ends = consumer.end_offsets(list(positions), timeout_ms=2000)
        except KafkaTimeoutError:
            self._in_reach = False
        else:
            self._in_reach = True
            self._metrics.lag = {source: max(ends[source] - positions[source], 0) for source in positions}
        if self._in_reach != was_in_reach:
            log.warning("the brokers %s", "answer again" if self._in_reach else "do not answer")
        self._next_survey = time.monotonic() + _SURVEY_SECONDS
