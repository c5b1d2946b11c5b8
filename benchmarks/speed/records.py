"""The daemon on backlogs of one pair per record. Needs Java and Maven.

Broker, daemon and reader share the machine. Each round starts a new daemon, and its start is not timed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from benchmarks.speed.daemon_rig import BARE, ROUNDS, Run, backlog, poll_and_discard
from benchmarks.speed.timing import Row, distances, embeddings, interleaved
from streamthresh.events import encode
from streamthresh.kafka.cluster import Cluster
from streamthresh.options import Options
from tests.broker import Broker
from tests.records.support import MAPPING, StandIn, avro, sighting

LEAST_SCORES = 400_000
FLEET = 200
NOON = 1798200000000


class Backlog(NamedTuple):
    cluster: Cluster
    topic: str
    count: int

    def daemon(self, *flags: str) -> float:
        with Run(self.cluster, self.topic, *flags) as run:
            return run.records_per_second(self.count)

    def bare(self) -> float:
        records, seconds = poll_and_discard(self.cluster, self.topic)
        return records / seconds


def scores() -> Iterator[Row]:
    with Broker() as broker:
        for keys, name in ((1, "1 key"), (2000, "2,000 keys")):
            sent = _send(broker.cluster, _keyed(_scores(), _names(keys, LEAST_SCORES)))
            yield Row(f"one distance, {name}", BARE, *interleaved(sent.daemon, sent.bare, rounds=ROUNDS))


def pairs() -> Iterator[Row]:
    values = [encode({"embeddings": pair}) for pair in embeddings(20_000).swapaxes(0, 1)]
    with Broker() as broker:
        sent = _send(broker.cluster, _keyed(values, _names(FLEET)))
        work = f"one pair of 128-dimensional embeddings in JSON, {FLEET} keys"
        yield Row(work, BARE, *interleaved(sent.daemon, sent.bare, rounds=ROUNDS))


def formats() -> Iterator[Row]:
    """The same keys, times and scores in each."""
    names = _names(FLEET)
    sightings = [
        (name.decode(), score, NOON + number)
        for number, (name, score) in enumerate(zip(names, distances(len(names)).tolist(), strict=True))
    ]

    def plain(key: str, score: float, ts: int) -> bytes:
        return encode({"key": key, "distance": score, "ts": ts})

    def send(write: Callable[..., bytes]) -> Backlog:
        return _send(broker.cluster, zip(names, (write(*each) for each in sightings), strict=True))

    with Broker() as broker, StandIn() as registry:
        in_avro = avro(registry.url, "speed")
        unmapped, mapped, framed = interleaved(
            send(plain).daemon,
            partial(send(lambda *each: encode(sighting(*each))).daemon, *MAPPING),
            partial(
                send(lambda *each: in_avro(sighting(*each))).daemon,
                *MAPPING,
                f"--schema-registry={registry.url}",
            ),
            rounds=ROUNDS,
        )
    for work, ours in (("nested JSON", mapped), ("Avro", framed)):
        yield Row(f"{work} with three `--field`s, {FLEET} keys", "the same as plain events", ours, unmapped)


def pools() -> Iterator[Row]:
    names = _names(FLEET, LEAST_SCORES)
    with Broker() as broker:
        pooled, alone = (_send(broker.cluster, _keyed(_scores(pool), names)) for pool in ("site", None))
        figures = interleaved(pooled.daemon, alone.daemon, rounds=ROUNDS)
    yield Row(f"one distance, {FLEET} keys in one pool", "the same keys in no pool", *figures)


def _scores(pool: str | None = None) -> list[bytes]:
    more = {"pool": pool} if pool else {}
    return [encode({"distance": score} | more) for score in distances(100_000).round(6).tolist()]


def _names(keys: int, least: int = 0) -> list[bytes]:
    """Enough for every key to be refitted, in random order."""
    count = max(least, keys * Options().refit_every * 11 // 10)
    names = [b"gate-%d" % number for number in range(keys)]
    return [names[number] for number in np.random.default_rng(0).integers(keys, size=count).tolist()]


def _keyed(values: Sequence[bytes], names: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(names, cycle(values))


def _send(cluster: Cluster, records: Iterable[tuple[bytes, bytes]]) -> Backlog:
    return Backlog(cluster, *backlog(cluster, records))
