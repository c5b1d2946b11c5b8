"""The daemon on a real broker, with transactions on and its default options. Needs Java, Maven and kcat.

Broker, daemon and reader share the machine. Each round starts a new daemon on a backlog of one key, and its
start is not timed.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.speed.daemon_rig import Run, binary_backlog, json_backlog, kcat, new_topic, poll_and_discard
from benchmarks.speed.timing import Row, at_least, at_most, distances, interleaved
from streamthresh import events
from streamthresh.daemon.config import DaemonConfig, GroupTopics
from streamthresh.kafka.cluster import Cluster
from streamthresh.kafka.subscriber import Subscriber
from streamthresh.options import Options
from tests.broker import Broker, wait_until

ROUNDS = 3
DISTANCES = 400_000
EMBEDDINGS, EMBEDDING_REPEATS = 20_000, 15
IMAGES, IMAGE_SHAPE = 40_000, (28, 28, 1)
BATCH = 500
LOAD_SECONDS, WARM_UP_SECONDS = 20, 3
KEYS = 10_000


def rows() -> Iterator[Row]:
    with Broker() as broker:
        yield (full_load := one_distance_per_record(broker.cluster))
        yield binary_embeddings(broker.cluster)
        yield images(broker.cluster)
        yield from under_load(broker, full_load.ours / 2)
        yield from restore(broker.cluster)


def one_distance_per_record(cluster: Cluster) -> Row:
    topic = json_backlog(cluster, (b'{"distance":%.6f}\n' % value for value in distances(DISTANCES)))

    def bare() -> float:
        records, seconds = poll_and_discard(cluster, topic)
        return records / seconds

    figures = interleaved(partial(_daemon, cluster, topic, DISTANCES), bare, rounds=ROUNDS)
    return at_least(0.6, "daemon, one distance per record", "kafka-python polls and discards", *figures)


def binary_embeddings(cluster: Cluster) -> Row:
    """The binary form goes through the same pairs several times, to run about as long."""
    random = np.random.default_rng(0)
    first, step = random.normal(size=(2, EMBEDDINGS, 128)) / np.sqrt(128)
    pairs = np.float32([first, first + step * distances(EMBEDDINGS)[:, None]])
    singly = json_backlog(
        cluster, (events.encode({"embeddings": pair}) + b"\n" for pair in pairs.swapaxes(0, 1))
    )
    batched = binary_backlog(cluster, _batches("embeddings", pairs) * EMBEDDING_REPEATS)
    figures = interleaved(
        partial(_daemon, cluster, batched, EMBEDDINGS * EMBEDDING_REPEATS),
        partial(_daemon, cluster, singly, EMBEDDINGS),
        rounds=ROUNDS,
    )
    work = f"daemon, 128-dimensional embeddings, binary batches of {BATCH}"
    return at_least(8, work, "one JSON record per pair", *figures)


def images(cluster: Cluster) -> Row:
    import jax

    from streamthresh.encoder import storage
    from streamthresh.encoder.examples import Identities
    from streamthresh.encoder.recipe import Recipe
    from streamthresh.encoder.runner import CPU_BATCH_SIZES
    from streamthresh.encoder.training import train

    pairs = np.random.default_rng(0).integers(256, size=(2, IMAGES, *IMAGE_SHAPE), dtype=np.uint8)
    pairs[1, ::3, 2:] = pairs[0, ::3, 2:]  # every third pair is a match, alike but for two rows of pixels
    topic = binary_backlog(cluster, _batches("inputs", pairs))
    with tempfile.TemporaryDirectory() as folder:
        recipe, saved = Recipe(steps=10), Path(folder, "encoder")
        storage.save(train(Identities(pairs[0, :1000], np.arange(1000) % 10), recipe), recipe, saved)
        embed = storage.load(saved).embed
        forward = jax.jit(lambda items: embed(items.astype(np.float32)))
        batches = list(pairs.reshape(-1, 2 * CPU_BATCH_SIZES[-1], *IMAGE_SHAPE))

        def bare() -> float:
            started = time.perf_counter()
            jax.block_until_ready([forward(batch) for batch in batches])
            return IMAGES / (time.perf_counter() - started)

        flags = [f"--encoder={saved}", f"--compilation-cache={folder}/compiled"]
        figures = interleaved(partial(_daemon, cluster, topic, IMAGES, *flags), bare, rounds=ROUNDS)
    work = f"daemon, {'x'.join(map(str, IMAGE_SHAPE))} images through the CNN, binary batches of {BATCH}"
    return at_least(0.8, work, "the jitted forward pass on arrays in memory", *figures)


def under_load(broker: Broker, rate: float) -> Iterator[Row]:
    """An event is stamped with the time when it was due, so a sender that falls behind counts against us."""
    cluster, topic = broker.cluster, new_topic(broker.cluster)
    arrivals: list[tuple[float, int]] = []  # when an update was seen, and its deciding event's time
    pace, values = Options().refit_every, cycle(distances(100_000).tolist())
    count = int(rate * LOAD_SECONDS) // pace * pace

    def note(_: str, update: object) -> None:
        arrivals.append((1000 * time.time(), update.ts))

    with Run(cluster, topic) as run, Subscriber(cluster, run.output, on_update=note) as subscriber:
        run.wait_for("streamthresh_ready", 1)
        with kcat(cluster, topic) as pipe:
            sent, started = 0, time.time()
            while sent < count:
                time.sleep(0.005)
                due = min(count, int((time.time() - started) * rate))
                stamps = (1000 * (started + index / rate) for index in range(sent, due))
                pipe.writelines(b'{"distance":%.6f,"ts":%d}\n' % (next(values), ts) for ts in stamps)
                pipe.flush()
                sent = due
        run.wait_for("streamthresh_pairs_total", count)
        wait_until(lambda: subscriber.latest("default").pairs_seen > count - pace, "the last update")

    delays = [seen - ts for seen, ts in arrivals if ts > 1000 * (started + WARM_UP_SECONDS)]
    p99, interval = float(np.percentile(delays, 99)), 1000 * DaemonConfig.commit_interval
    work = f"deciding event to subscriber, p99 at {round(rate, -2):,.0f} records/s (half of full load)"
    yield at_most(3, work, "the commit interval", p99, interval, "ms")
    stored = broker.bytes_on_disk(GroupTopics(run.group).changelog) / count
    yield _within("changelog on the broker's disk per distance, at that load", stored, 32, "bytes")


def restore(cluster: Cluster) -> Iterator[Row]:
    """One daemon fills every key's window, and the next restores them. Measured once."""
    window = Options().window
    values = np.float32(distances(window + KEYS))
    full = ({"key": f"gate-{key}", "distance": values[key : key + window]} for key in range(KEYS))
    topic, flag = binary_backlog(cluster, full), f"--refit-every={window}"
    with Run(cluster, topic, flag) as filling:
        filling.wait_for("streamthresh_pairs_total", KEYS * window)
    with Run(cluster, topic, flag, group=filling.group) as restoring:
        metrics = restoring.wait_for("streamthresh_restore_seconds_count", 1)
    seconds = metrics["streamthresh_restore_seconds_sum"]
    _, bare = poll_and_discard(cluster, GroupTopics(filling.group).changelog)
    work = f"{KEYS:,} keys of {window:,} distances"
    yield Row(
        f"restoring {work}", "kafka-python reads the changelog", seconds, bare, "s", seconds / bare, "", None
    )
    yield _within(
        f"the daemon's memory with {work}", metrics["process_resident_memory_bytes"] / 1e9, 1.5, "GB"
    )


def _daemon(cluster: Cluster, topic: str, pairs: int, *flags: str) -> float:
    with Run(cluster, topic, *flags) as run:
        # A drift moves the refits, so the last update may come before the last pair.
        return run.pairs_per_second(pairs - Options().refit_every)


def _batches(field: str, pairs: np.ndarray) -> list[dict[str, np.ndarray]]:
    return [{field: batch} for batch in np.split(pairs, pairs.shape[1] // BATCH, axis=1)]


def _within(work: str, ours: float, budget: float, unit: str) -> Row:
    return at_most(1, work, "the budget", ours, budget, unit)
