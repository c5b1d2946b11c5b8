"""The demo's events through a real broker and the real daemon, on topics that are deleted afterwards."""

import logging
import uuid
from collections.abc import Iterable

from kafka import TopicPartition

from streamthresh.daemon import Daemon, DaemonConfig
from streamthresh.embedding import PairEncoder
from streamthresh.events import Event, encode
from streamthresh.kafka.cluster import Cluster
from streamthresh.options import Settings
from streamthresh.updates import Update

log = logging.getLogger(__name__)


def publish(
    events: Iterable[Event], pairs: int, cluster: Cluster, settings: Settings, encoder: PairEncoder
) -> list[Update]:
    """The updates that the daemon publishes for these events, which hold `pairs` pairs."""
    group = f"streamthresh-demo-{uuid.uuid4().hex[:8]}"
    config = DaemonConfig(input_topic=f"{group}.pairs", output_topic=f"{group}.thresholds", group=group)
    cluster.ensure_topic(config.input_topic)
    try:
        log.info("Sending to %s, and reading %s", config.input_topic, config.output_topic)
        with cluster.producer() as producer:
            sent = [producer.send(config.input_topic, encode(e.to_fields(), binary=True)) for e in events]
            for record in sent:
                record.get()
        cluster.ensure_topic(config.output_topic, configs={"cleanup.policy": "compact"})
        updates: list[Update] = []
        with Daemon(cluster, config, settings, encoder) as daemon, cluster.consumer() as consumer:
            consumer.assign([TopicPartition(config.output_topic, 0)])
            while not updates or updates[-1].pairs_seen + settings.defaults.refit_every <= pairs:
                daemon.check()
                for records in consumer.poll(timeout_ms=200).values():
                    updates += [Update.from_json(record.value) for record in records]
        return updates
    finally:
        with cluster.admin() as admin:
            admin.delete_topics([name for name in admin.list_topics() if name.startswith(group)])
