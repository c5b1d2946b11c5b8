"""The two ways in which Kafka's clients choose a key's partition."""

import zlib
from typing import Literal, get_args

from kafka import KafkaProducer
from kafka.partitioner.default import murmur2

from streamthresh.errors import InputError

Partitioner = Literal["murmur2", "crc32"]


def check_partitioner(name: str) -> None:
    if name not in get_args(Partitioner):
        raise InputError(f"the partitioner must be murmur2 or crc32, not {name!r}")


def partition_of(key: bytes, partitions: int, partitioner: Partitioner) -> int:
    return (zlib.crc32(key) if partitioner == "crc32" else int(murmur2(key)) & 0x7FFFFFFF) % partitions


def place(producer: KafkaProducer, topic: str, key: bytes, partitioner: Partitioner) -> int:
    """The key's partition in the topic as it is now."""
    return partition_of(key, len(producer.partitions_for(topic)), partitioner)
