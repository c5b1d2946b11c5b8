"""Windows drawn from made-up worlds, with the truth that the splitter should find in them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.train_auto.worlds import POOL, World, make_world
from streamthresh.threshold.features import EDGES, features
from streamthresh.threshold.histogram import histogram
from streamthresh.threshold.junk import without_junk
from streamthresh.threshold.mixture import fit_mixture

_WINDOWS_PER_WORLD = 6


class Examples(NamedTuple):
    """One example, or many stacked."""

    curves: np.ndarray
    scalars: np.ndarray
    matches_below: np.ndarray  # at each edge
    non_matches_below: np.ndarray
    best_edge: np.ndarray  # the best threshold's position, in edges
    least_error: np.ndarray
    share: np.ndarray
    one_class: np.ndarray  # nothing in the window or the strangers shows the other class


def make_examples(count: int, rng: Generator) -> Examples:
    rows: list[Examples] = []
    while len(rows) < count:
        world = make_world(rng)
        best = _best_threshold(world)
        rows += filter(None, (_example(world, *best, rng) for _ in range(_WINDOWS_PER_WORLD)))
    return Examples(*(np.array(column[:count], np.float32) for column in zip(*rows, strict=True)))


def _best_threshold(world: World) -> tuple[float, float]:
    """The middle of the thresholds that are as good as any, and the least balanced error."""
    cuts = np.sort(np.concatenate([world.matches[::10], world.matches[-1:], world.non_matches[::10]]))
    lead = world.matches.searchsorted(cuts, "right") - world.non_matches.searchsorted(cuts, "right")
    good = np.flatnonzero(lead >= lead.max() - 1)
    return float(cuts[good[0]] + cuts[min(good[-1] + 1, len(cuts) - 1)]) / 2, 0.5 - lead.max() / (2 * POOL)


def _example(world: World, best: float, least_error: float, rng: Generator) -> Examples | None:
    with_strangers = rng.random() < 0.35
    shares = [0, 1, rng.uniform(0.2, 0.8), expit(rng.uniform(-4.6, 4.6))]
    share = rng.choice(shares, p=[0.04, 0.07, 0.29, 0.6] if with_strangers else [0.07, 0.07, 0.46, 0.4])
    size = int(min(8000, 200 * 70 ** np.sqrt(rng.random())))
    burst = int(rng.integers(2, 15)) if rng.random() < 0.06 and size > 1000 else 1
    sample = without_junk(_draw(world.matches, world.non_matches, share, size, burst, rng))
    strangers = np.zeros(0)
    if with_strangers:
        count = size if rng.random() < 0.75 else int(30 * 270 ** rng.random())
        strangers = _draw(world.matches, world.random_pairs, world.chance, count, burst, rng)
    if (binned := histogram(sample, EDGES)) is None:
        return None
    cuts = binned.origin + binned.span * binned.edges
    return Examples(
        *features(binned, fit_mixture(binned, None, tolerance=1e-3, steps=20), strangers),
        world.matches.searchsorted(cuts) / POOL,
        world.non_matches.searchsorted(cuts) / POOL,
        np.interp(best, cuts, np.arange(EDGES)),
        np.array(least_error),
        np.array(share),
        np.array(share in (0, 1) and (not with_strangers or abs(share - world.chance) < 0.02)),
    )


def _draw(
    low: np.ndarray, high: np.ndarray, share: float, size: int, burst: int, rng: Generator
) -> np.ndarray:
    """Sorted. A burst is a run of near-duplicates, as the frames of one visitor are."""
    rows = rng.integers(POOL, size=size // burst)
    count = rng.binomial(len(rows), share)
    if burst > 1:
        rows = (rows.repeat(burst) + rng.integers(-20, 21, len(rows) * burst)).clip(0, POOL - 1)
    return np.sort(np.concatenate([low[rows[: count * burst]], high[rows[count * burst :]]]))
