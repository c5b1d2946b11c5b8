"""Creates the daemon's topics, checks those that exist, and says where each key lives."""

import logging
import zlib
from functools import lru_cache

from kafka.admin import ConfigResource
from kafka.partitioner.default import murmur2

from streamthresh.daemon.config import DaemonConfig
from streamthresh.errors import InputError
from streamthresh.events import MAX_RECORD_BYTES
from streamthresh.kafka.cluster import Cluster, ClusterError, Unreachable

log = logging.getLogger(__name__)

# Room for the largest event, with its key and headers.
MAX_MESSAGE_BYTES = MAX_RECORD_BYTES + (1 << 20)

_DAY_MS = 86_400_000
# Kafka cleans closed segments only, so these close twice a day: what is forgotten must leave the disk.
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": _DAY_MS // 2, "max.compaction.lag.ms": _DAY_MS}
# A restore reads all of the open segment, most of which is overwritten state.
_SMALL_SEGMENTS = {"segment.bytes": 8 << 20}
_LARGE = {"max.message.bytes": MAX_MESSAGE_BYTES}


def _kept_for(days: int) -> dict[str, object]:
    return {"cleanup.policy": "delete", "segment.ms": _DAY_MS // 2, "retention.ms": days * _DAY_MS}


class Layout:
    """What the cluster's topics turned out to be like."""

    def __init__(self, config: DaemonConfig, partitions: int, message_limits: dict[str, int]) -> None:
        self.config = config
        self.partitions = partitions
        # Whether senders must put each record in its key's partition.
        self.keyed = partitions > 1 and not config.repartition
        self._message_limits = message_limits
        self.home = lru_cache(maxsize=1 << 17)(self._home)

    def _home(self, key: str) -> int:
        """The one partition that holds this key's streams."""
        if self.config.partitioner == "crc32":
            return zlib.crc32(key.encode()) % self.partitions
        return int(murmur2(key.encode()) & 0x7FFFFFFF) % self.partitions

    def largest_message(self, topic: str) -> int:
        return min(self._message_limits[topic], MAX_MESSAGE_BYTES)


def prepare_topics(cluster: Cluster, config: DaemonConfig) -> Layout:
    with cluster.admin() as admin:
        if config.input_topic not in admin.list_topics():
            raise Unreachable(f"the input topic {config.input_topic!r} does not exist, or may not be read")
    partitions = cluster.ensure_topic(config.input_topic)

    names = config.topics
    aligned = {names.changelog: _COMPACTED | _SMALL_SEGMENTS, names.control: _kept_for(7)}
    if config.repartition:
        aligned[names.repartition] = _kept_for(1) | _LARGE
    single = {
        config.output_topic: _COMPACTED,
        config.dead_letters: _kept_for(7) | _LARGE,
        names.replies: _kept_for(1),
    }
    wanted = aligned | single | ({config.decisions_topic: _kept_for(7)} if config.decisions_topic else {})
    for topic, configs in wanted.items():
        texts = {name: str(value) for name, value in configs.items()}
        found = cluster.ensure_topic(topic, 1 if topic in single else partitions, texts)
        if topic in aligned and found != partitions:
            raise InputError(
                f"{config.input_topic!r} has {partitions} partitions and {topic!r} has {found}, so keys no "
                "longer meet their state. Start a new --group, with a new --output-topic"
            )

    settings = _describe(cluster, list(wanted))
    if (policy := settings[names.changelog]["cleanup.policy"]) != "compact":
        raise InputError(
            f"{names.changelog!r} has cleanup.policy={policy} and would lose state: set `compact`"
        )
    if "compact" not in settings[config.output_topic]["cleanup.policy"]:
        log.warning("%r is not compacted, so a quiet key's threshold will age out", config.output_topic)
    return Layout(config, partitions, {topic: int(settings[topic]["max.message.bytes"]) for topic in wanted})


def _describe(cluster: Cluster, topics: list[str]) -> dict[str, dict[str, str]]:
    resources = [ConfigResource("topic", topic, ["cleanup.policy", "max.message.bytes"]) for topic in topics]
    with cluster.admin() as admin:
        described = admin.describe_configs(resources, config_filter="all")["topic"]
    for topic in topics:
        if not described.get(topic):
            raise ClusterError(f"cannot read the settings of {topic!r}: is DescribeConfigs allowed on it?")
    return {topic: {name: entry["value"] for name, entry in described[topic].items()} for topic in topics}
