"""The operator's side of an order: send it, and wait for the stream's owner to answer."""

import time
import uuid
from typing import Any

import msgspec
from kafka import TopicPartition

from streamthresh.daemon.config import GroupTopics
from streamthresh.daemon.orders import Order, Reply
from streamthresh.errors import InputError
from streamthresh.kafka.cluster import Cluster, ClusterError


def give_order(cluster: Cluster, group: str, order: Order, timeout: float) -> Any:
    """Returns the result once the order's transaction has committed."""
    topics, order_id = GroupTopics(group), uuid.uuid4().hex
    payload = msgspec.json.encode(msgspec.structs.replace(order, id=order_id))
    Order.from_json(payload)  # the daemon would dead-letter a bad order, and never answer
    replies = TopicPartition(topics.replies, 0)
    with cluster.consumer() as consumer:
        if not {topics.control, topics.replies} <= cluster.ask(consumer.topics):
            raise InputError(
                f"{topics.control!r} is missing or hidden: has a daemon run with --group {group}?"
            )
        consumer.assign([replies])
        consumer.seek(replies, cluster.ask(lambda: consumer.end_offsets([replies], timeout_ms=2000))[replies])
        with cluster.producer() as producer:
            partitions = producer.partitions_for(topics.control)
            for receipt in [producer.send(topics.control, payload, partition=p) for p in partitions]:
                receipt.get(timeout=cluster.connect_timeout)

        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            for record in consumer.poll(timeout_ms=200).get(replies, ()):
                if record.value and order_id.encode() in record.value:
                    reply = msgspec.json.decode(record.value, type=Reply)
                    if reply.error is not None:
                        raise InputError(reply.error)
                    return reply.result
    raise ClusterError(
        f"no daemon answered within {timeout:g} s. The order waits in {topics.control!r}, "
        "and is carried out once the stream has an owner"
    )
