"""The short cut for single scores gives exactly what the usual way gives."""

import numpy as np
import pytest
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from streamthresh.daemon.changelog import Snapshot
from streamthresh.daemon.config import DaemonConfig
from streamthresh.daemon.intake import read, runs
from streamthresh.daemon.singles import read_singles
from streamthresh.daemon.state import PartitionState
from streamthresh.daemon.task import Task
from streamthresh.daemon.topics import Layout
from streamthresh.events import encode
from tests.daemon.site import SETTINGS, distances

CONFIG = DaemonConfig(input_topic="in", output_topic="out", group="g", max_streams=4)


def record(value, key=None, offset=0, timestamp=0, topic="in"):
    size = -1 if value is None else len(value)
    return ConsumerRecord(topic, 0, 0, offset, timestamp, 0, key, value, [], None, 0, size, -1)


def varied_runs():
    """Both forms and directions, with keys that are absent, empty, contradictory, misplaced or too long."""
    rng = np.random.default_rng(0)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    for run in range(12):
        field, records = "similarity" if run % 5 == 4 else "distance", []
        for offset, score in enumerate(distances(rng, 1000), start=1000 * run):
            fields = {
                field: any_of(score, score, 1),
                "key": any_of(None, None, "", "a", "a", "d", "k" * 300),
                "model": any_of(None, None, "", "m"),
                "ts": any_of(None, 0, offset),
                "subject": any_of(None, 7, "ann"),
            }
            key = any_of(b"a", b"a", b"a", b"d", b"", b"\xff", None)
            records.append(record(encode(fields, binary=run % 2), key, offset, any_of(-1, 5 * offset)))
        yield records


@pytest.mark.parametrize("partitions", [1, 2])
def test_singles_are_counted_and_refused_like_any_event(partitions):
    layout = Layout(CONFIG, partitions, {"in.dlq": 1 << 20})
    short, usual = (
        Task(0, layout, PartitionState(Snapshot(), SETTINGS, CONFIG), {TopicPartition("in", 0): 0})
        for _ in range(2)
    )
    forget = [record(b'{"order": "forget", "key": "a"}', topic="g.control")]
    updates = 0
    for number, records in enumerate(varied_runs()):
        short.take_singles(records, read_singles(records))
        usual.take_events(records, [read(each, layout) for each in records])
        if number == 6:
            short.take_orders(forget)
            usual.take_orders(forget)
        ours, theirs = short.drain(), usual.drain()
        del ours.tally["changelog_bytes",], theirs.tally["changelog_bytes",]
        assert (ours.offsets, ours.tally) == (theirs.offsets, theirs.tally)
        outputs = [[m for m in outbox.messages if m.topic != "g.changelog"] for outbox in (ours, theirs)]
        assert outputs[0] == outputs[1]
        updates += ours.tally["updates",]
    assert updates >= 10


@pytest.mark.parametrize(
    "other",
    [
        None,
        b"\xff",
        b'{"similarity": 1}',
        b'{"distance": [1]}',
        b'{"distance": 1e999}',
        b'{"distance": 1, "similarity": 1}',
        b'{"distance": 1, "reference": true}',
        b'{"distance": 1, "ts": 1e30}',
        b'{"distance": 1, "key": "\xff"}',
        encode({"distance": 1, "id": "x" * 2000}),
    ],
)
def test_anything_else_in_a_run_goes_the_usual_way(other):
    single = record(b'{"distance": 1}')
    assert read_singles([single, single])
    assert read_singles([single, record(other)]) is None


@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_a_binary_score_must_be_finite_too(score):
    assert read_singles([record(encode({"distance": score}, binary=True))]) is None


def test_runs_are_bounded_and_leave_nothing_out():
    values = [b"x"] * 4500 + [b"x" * 600_000] * 3 + [None]
    records = [record(value, offset=offset) for offset, value in enumerate(values)]
    assert [len(run) for run in runs(records)] == [2000, 2000, 502, 2]
    assert [each for run in runs(records) for each in run] == records
