"""Gives each assigned partition a task whose state and offsets are those of its last transaction.

The order matters:

1. Fetch the group's offsets. That waits for any transaction of the last owner that has passed the fence.
   Its other transactions can only abort.
2. Take the changelog's end from a reader of uncommitted records. The committed end would stop short at a
   dead instance's open transaction, and miss what was committed after it.
3. Read committed records until the position reaches that end. Markers and compaction leave offsets with
   no record, so neither a record's offset nor an empty poll can tell.
"""

import logging
import threading
import time
from dataclasses import dataclass

from kafka import KafkaConsumer, TopicPartition

from streamthresh.daemon.changelog import Snapshot
from streamthresh.daemon.group import Group
from streamthresh.daemon.health import Health
from streamthresh.daemon.state import PartitionState
from streamthresh.daemon.task import Task
from streamthresh.daemon.topics import Layout
from streamthresh.errors import InputError
from streamthresh.kafka.cluster import Cluster, Unreachable
from streamthresh.options import Settings

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The daemon was told to stop while it was restoring."""


@dataclass
class Recovery:
    cluster: Cluster
    layout: Layout
    settings: Settings
    health: Health
    stop: threading.Event

    @property
    def _patience(self) -> float:
        """Seconds without progress. An open transaction ends by its timeout and the broker's next sweep."""
        return self.layout.config.longest_transaction + 30

    def tasks(self, group: Group, held: dict[int, Task]) -> dict[int, Task]:
        """Empties `held`. A task of it lives on, uncommitted work and all, if its offsets did not move."""
        partitions = group.partitions()
        committed = {source: group.committed(source, self._patience) for source in group.sources(partitions)}
        tasks = {
            partition: task
            for partition, task in held.items()
            if partition in partitions
            and all(committed[source] == offset for source, offset in task.drained_offsets.items())
        }
        held.clear()
        if missing := sorted(partitions - tasks.keys()):
            logs = [TopicPartition(self.layout.config.topics.changelog, partition) for partition in missing]
            with self.cluster.consumer(isolation_level="read_uncommitted") as scout:
                ends = scout.end_offsets(logs)
                earliest = scout.beginning_offsets(group.sources(missing))
            with self.cluster.consumer(
                max_poll_records=1 << 30, max_partition_fetch_bytes=2 << 20, fetch_max_wait_ms=50
            ) as reader:
                for changelog in logs:
                    values = self._read(reader, changelog, ends[changelog])
                    tasks[changelog.partition] = self._task(changelog, values, group, committed, earliest)
        return tasks

    def _read(self, reader: KafkaConsumer, changelog: TopicPartition, end: int) -> dict[bytes, bytes]:
        values: dict[bytes, bytes] = {}
        if end == 0:
            return values
        reader.assign([changelog])
        reader.seek_to_beginning(changelog)
        position, deadline = -1, 0.0
        while True:
            if (reached := reader.position(changelog, timeout_ms=1000) or 0) >= end:
                return values
            if reached > position:
                position, deadline = reached, time.monotonic() + self._patience
            elif time.monotonic() > deadline:
                raise Unreachable(f"{_name(changelog)} is stuck at offset {position} of {end}")
            if self.stop.is_set():
                raise Stopped
            self.health.beat(ready=False)
            for record in reader.poll(timeout_ms=50).get(changelog, ()):
                if record.value is None:
                    values.pop(record.key, None)
                else:
                    values[record.key] = record.value

    def _task(
        self,
        changelog: TopicPartition,
        values: dict[bytes, bytes],
        group: Group,
        committed: dict[TopicPartition, int | None],
        earliest: dict[TopicPartition, int],
    ) -> Task:
        config, partition = self.layout.config, changelog.partition
        try:
            snapshot = Snapshot.of(values)
            values.clear()
            for stream in snapshot.parts:
                if self.layout.home(stream.key) != partition:
                    raise InputError(f"{stream.key!r} was stored under another --partitioner")
            state = PartitionState(snapshot, self.settings, config)
        except InputError as error:
            raise InputError(f"{_name(changelog)}: {error}") from None

        stored = snapshot.checkpoint.offsets if snapshot.checkpoint else {}
        offsets = {}
        for topic in config.sources:
            source = TopicPartition(topic, partition)
            # The group's offset comes first, because an operator may have moved it on purpose.
            offset, state_ends = committed[source], stored.get(topic, earliest[source])
            offsets[source] = state_ends if offset is None else offset
            # If it still moves, the partition has a new owner, and the fence will stop us.
            if offsets[source] != state_ends and group.committed(source, self._patience) == offset:
                log.warning(
                    "%s resumes at offset %d; its state ends at %d", _name(source), offset, state_ends
                )
        if config.topics.repartition in stored and not config.repartition:
            log.warning("--repartition was on before: whatever waits in its topic stays uncounted")
        return Task(partition, self.layout, state, offsets)


def _name(source: TopicPartition) -> str:
    return f"{source.topic}[{source.partition}]"
