"""Membership of the consumer group."""

import time
from contextlib import closing

from kafka.coordinator.assignors.range import RangePartitionAssignor

from streamthresh.daemon.group import Group
from streamthresh.daemon.topics import prepare_topics
from tests.broker import wait_until


def test_a_rebalance_for_new_metadata_ends_even_if_it_outlasts_a_poll(site, monkeypatch):
    assign, deadline = RangePartitionAssignor.assign, time.monotonic() + 120

    def slowly(*arguments):
        time.sleep(0.7)
        return assign(*arguments)

    def has_partitions(count):
        group.consumer.topics()
        group.poll(0.1, lambda: time.monotonic() < deadline)
        assert group.membership is not None
        return len(group.consumer.assignment()) == count

    with closing(Group(site.cluster, prepare_topics(site.cluster, site.config()), lambda: None)) as group:
        wait_until(lambda: has_partitions(2))
        monkeypatch.setattr(RangePartitionAssignor, "assign", staticmethod(slowly))
        site.admin.create_partitions({site.input: 2})
        wait_until(lambda: has_partitions(3))
