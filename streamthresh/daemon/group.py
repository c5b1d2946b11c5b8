"""Membership of the consumer group: which partitions are ours, and under which generation."""

from collections.abc import Callable, Collection, Iterable, Mapping

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.structs import ConsumerGroupMetadata, MemberState

from streamthresh.daemon.topics import Layout
from streamthresh.kafka.cluster import Cluster, Unreachable


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """The consumer, and what its rebalance callbacks saw.

    The callbacks run on kafka-python's network thread, inside `poll`, where nothing may wait for the
    broker. So they only take notes, and leave the new partitions paused until the loop calls `resume`.
    """

    def __init__(self, cluster: Cluster, layout: Layout, before_rejoin: Callable[[], None]) -> None:
        config = layout.config
        self._layout = layout
        self._before_rejoin = before_rejoin
        # Taken with the assignment, never later. After an eviction kafka-python reports generation -1,
        # and the broker lets a commit with that through unchecked.
        self.membership: ConsumerGroupMetadata | None = None
        self.consumer: KafkaConsumer = cluster.consumer(
            group_id=config.group,
            partition_assignment_strategy=[_assignor(layout)],
            auto_offset_reset="none",
            session_timeout_ms=int(config.session_timeout * 1000),
            heartbeat_interval_ms=int(min(config.session_timeout / 4, 1) * 1000),
            # Each poll takes all that was fetched, and the next fetch is on its way while we work.
            max_poll_records=1 << 30,
            fetch_max_bytes=4 << 20,
            # A fetch from idle partitions holds up all others to its broker, so it must not wait long.
            fetch_max_wait_ms=int(min(max(config.commit_interval * 250, 5), 500)),
            fetch_min_bytes=64 << 10,
        )
        self.consumer.subscribe(config.sources, listener=self)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.membership = None
        # Else a join that new metadata caused is forgotten if a poll times out halfway, and never ends.
        self.consumer._coordinator.request_rejoin()
        self._before_rejoin()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.consumer.pause(*assigned)
        for source in assigned:
            self.consumer.seek(source, 0)  # else `poll` looks for a position, and raises if there is none
        membership = self.consumer.group_metadata()
        if membership.generation_id >= 0 and membership.state == MemberState.STABLE:
            self.membership = membership

    def poll(self, seconds: float, may_wait: Callable[[], bool]) -> list[list[ConsumerRecord]]:
        """The next records of each partition. A rebalance that starts here ends here, while we may wait."""
        fetched = self.consumer.poll(timeout_ms=seconds * 1000)
        # kafka-python throws away a join that completes between two polls, so these leave no gap.
        while self.membership is None and may_wait():
            fetched = self.consumer.poll(timeout_ms=500)
        return list(fetched.values())

    def partitions(self) -> set[int]:
        assigned = self.consumer.assignment()
        partitions = {source.partition for source in assigned}
        if assigned != set(self.sources(partitions)):
            raise Unreachable("the group's topics do not have the same partitions")
        return partitions

    def sources(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(topic, p) for p in partitions for topic in self._layout.config.sources]

    def committed(self, source: TopicPartition, seconds: float) -> int | None:
        """The group's offset, once no open transaction can still move it."""
        offset: int | None = self.consumer.committed(source, timeout_ms=int(seconds * 1000))
        return offset

    def resume(self, offsets: Mapping[TopicPartition, int]) -> None:
        for source, offset in offsets.items():
            self.consumer.seek(source, offset)
        self.consumer.resume(*offsets)

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=2000)


def _assignor(layout: Layout) -> type:
    """Ranges keep partition p of every topic together.

    The broker admits only members that name the same assignor. So instances that would put a key in
    different places, and give its stream two writers, cannot be in the group together.
    """
    routing = "repartition" if layout.config.repartition else "keyed"

    class Assignor(RangePartitionAssignor):  # type: ignore[misc]
        name = f"streamthresh-{routing}-{layout.config.partitioner}"

    return Assignor
