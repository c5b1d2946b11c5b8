"""The estimator with its drift detection, on batched distances in memory. BLAS is held to one thread."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.speed.timing import Row, distances, interleaved
from streamthresh.events import Event
from streamthresh.options import Method, Options, Settings
from streamthresh.pipeline import Pipeline

WINDOW, REFIT_EVERY = 8000, 1000
PAIRS, BATCH = 200_000, 1000
QUIET_KEYS, QUIET_PAIRS = 200, 300
_SUPPLY = distances(2_000_000)


class Feeder:
    """A pipeline whose windows are full. A call feeds it more, key by key, and gives pairs per second."""

    def __init__(self, method: Method, keys: int = 1, window: int = WINDOW) -> None:
        self._pipeline = Pipeline(Settings(Options(method=method, window=window, refit_every=REFIT_EVERY)))
        self._keys = [f"gate-{number}" for number in range(keys)]
        self._rng = np.random.default_rng(0)
        self.feed(keys * window)

    def __call__(self) -> float:
        return self.feed(max(PAIRS, len(self._keys) * REFIT_EVERY))

    def feed(self, pairs: int) -> float:
        starts = self._rng.integers(len(_SUPPLY) - BATCH, size=pairs // BATCH)
        events = [
            Event("distance", _SUPPLY[start : start + BATCH], self._keys[turn % len(self._keys)])
            for turn, start in enumerate(starts)
        ]
        started = time.perf_counter()
        for event in events:
            self._pipeline.add(event)
        return pairs / (time.perf_counter() - started)


def rows() -> Iterator[Row]:
    with threadpool_limits(1):
        valley, auto, theirs = interleaved(Feeder("valley"), Feeder("auto"), _scikit_learn())
        yield Row("`valley`", "scikit-learn `GaussianMixture`", valley, theirs)
        yield Row("`auto`", "scikit-learn `GaussianMixture`", auto, theirs)

        aged = Feeder("auto")
        aged.feed(10 * PAIRS)
        usual, hundred, thousand, wide, old = interleaved(
            Feeder("auto"),
            Feeder("auto", 100),
            Feeder("auto", 1000),
            Feeder("auto", window=10 * WINDOW),
            aged,
        )
        yield Row("`auto`, 1,000 interleaved keys", "one key", thousand, usual)
        for work, baseline, ours, theirs in [
            ("a window of 80,000", "a window of 8,000", wide, usual),
            ("1,000 keys", "100 keys", thousand, hundred),
            (f"after {10 * PAIRS:,} more pairs", "a new stream", old, usual),
        ]:
            yield Row(f"`auto`, {work}", baseline, 1e9 / ours, 1e9 / theirs, "ns/pair")
    yield _memory()
    yield _quiet_member()
    yield _help()


def _scikit_learn() -> Callable[[], float]:
    mixture = GaussianMixture(2, warm_start=True, random_state=0)

    def refit_along_the_stream() -> float:
        started = time.perf_counter()
        for start in range(0, PAIRS, REFIT_EVERY):
            mixture.fit(_SUPPLY[start : start + WINDOW, None])
        return PAIRS / (time.perf_counter() - started)

    return refit_along_the_stream


def _memory() -> Row:
    tracemalloc.start()
    feeder, kilobytes = Feeder("auto"), []
    for pairs in (PAIRS, 9 * PAIRS):
        feeder.feed(pairs)
        kilobytes.append(tracemalloc.get_traced_memory()[0] / 1000)
    tracemalloc.stop()
    work = f"one stream's memory after {10 * PAIRS:,} pairs"
    return Row(work, f"after {PAIRS:,}", kilobytes[1], kilobytes[0], "kB")


def _quiet_member() -> Row:
    """What one more key costs, once it has sent a day's pairs one at a time."""

    def kilobytes(pool: str | None) -> float:
        pipeline, scores, traced = Pipeline(Settings(Options())), iter(_SUPPLY.tolist()), []
        tracemalloc.start()
        for fleet in ("first", "second"):  # the first fills the pool's own window
            for _, key in product(range(QUIET_PAIRS), range(QUIET_KEYS)):
                pipeline.add(Event("distance", next(scores), f"{fleet}-{key}", pool=pool))
            gc.collect()
            traced.append(tracemalloc.get_traced_memory()[0] / 1000)
        tracemalloc.stop()
        return (traced[1] - traced[0]) / QUIET_KEYS

    work = f"a pool's key after {QUIET_PAIRS} pairs"
    return Row(work, "such a key in no pool", kilobytes("site"), kilobytes(None), "kB")


def _help() -> Row:
    def milliseconds(*command: str | Path) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return 1000 * (time.perf_counter() - started)

    ours = partial(milliseconds, Path(sys.executable).with_name("streamthresh"), "--help")
    theirs = partial(milliseconds, sys.executable, "-c", "import numpy")
    return Row("`streamthresh --help`", "`import numpy`", *interleaved(ours, theirs), "ms")
