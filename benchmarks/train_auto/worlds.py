"""Made-up matchers. Together they are the splitter's whole idea of what distances can look like."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtri, softmax

POOL = 5000
_ITEMS = 1200


class World(NamedTuple):
    """Sorted distances of `POOL` pairs each."""

    matches: np.ndarray
    non_matches: np.ndarray
    random_pairs: np.ndarray  # strangers picked at random: farther than non-matches that are look-alikes
    chance: float  # the share of cross pairs that are one identity


def make_world(rng: Generator) -> World:
    pools, chance = _encoder(rng) if rng.random() < 0.5 else _scorer(rng)
    if rng.random() < 0.25:
        pools[0] = _from_few_people(pools[0], rng)
        if rng.random() < 0.4:
            pools[1] = _from_few_people(pools[1], rng)
    pools.sort(axis=1)
    return World(pools[0], pools[1], pools[2], chance)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _from_few_people(pool: np.ndarray, rng: Generator) -> np.ndarray:
    """A small population leaves lumps in a hump that no number of pairs smooths out."""
    people = np.sort(rng.choice(pool, int(_log_uniform(rng, 80, 1500))))
    if len(np.unique(people)) < len(people) / 2:
        return pool
    smoothed = np.sort(rng.choice(people, (12, len(people)))).mean(axis=0)
    return np.interp(rng.random(POOL), np.linspace(0, 1, len(people)), smoothed)


# Score worlds: two humps on a hidden axis, which a matcher then bends, saturates or rounds.


def _scorer(rng: Generator) -> tuple[np.ndarray, float]:
    error = rng.choice(
        [
            _log_uniform(rng, 1e-4, 0.02),
            rng.uniform(0.01, 0.1),
            rng.uniform(0.08, 0.22),
            rng.uniform(0.2, 0.42),
        ],
        p=[0.17, 0.45, 0.28, 0.1],
    )
    spread = np.exp(rng.normal(0.1, 0.3))
    gap = -ndtri(error) * (1 + spread)
    matches, non_matches = spread * _hump(rng) - gap * spread / (1 + spread), _hump(rng) + gap / (1 + spread)
    if rng.random() < 0.3:  # failed captures look like strangers
        failed = int(POOL * rng.uniform(0, 0.1))
        matches[:failed] = non_matches[-1 - failed : -1] - rng.exponential(0.5)
    look_alike = rng.uniform(0.3, 1.5) if rng.random() < 0.04 else 0
    pools = np.stack([matches, non_matches, non_matches + look_alike])
    if rng.random() < 0.03:  # only the hard pairs were kept
        low, high = np.quantile(matches, rng.uniform(0, 0.8)), np.quantile(non_matches, rng.uniform(0.2, 1))
        kept = [pool[(pool > low) & (pool < high)] for pool in pools]
        if min(map(len, kept)) > 500:
            pools = np.stack([rng.choice(pool, POOL) for pool in kept])
    chance = 0 if rng.random() < 0.7 else _log_uniform(rng, 0.005, 0.25)
    return _digitised(_bent(pools / pools[:2].std(), rng), rng), chance


def _hump(rng: Generator) -> np.ndarray:
    values = rng.standard_normal(POOL)
    if rng.random() < 0.75:  # the sinh-arcsinh family: skew, and heavier or lighter tails
        values = np.sinh((np.arcsinh(values) + rng.normal(0, 0.17)) * np.exp(rng.normal(0, 0.13)))
    if rng.random() < 0.25:  # sub-populations
        groups = rng.integers(2, 6)
        values += rng.choice(
            rng.normal(0, rng.uniform(0.5, 1.6), groups), POOL, p=rng.dirichlet([2] * groups)
        )
    return (values - values.mean()) / values.std()


def _bent(pools: np.ndarray, rng: Generator) -> np.ndarray:
    kind = rng.choice(
        ["straight", "exponential", "floor", "probability", "tails"], p=[0.28, 0.24, 0.26, 0.17, 0.05]
    )
    if kind == "exponential":
        rate = rng.choice([-1, 1]) * _log_uniform(rng, 0.1, 1.2)
        pools = np.exp(rate * pools.clip(-5, 5)) / rate
    elif kind == "floor":  # one class is squeezed against a limit: most often strangers, at no similarity
        side = rng.choice([-1, 1], p=[0.7, 0.3])
        knee = side * pools - rng.normal(-0.1, 0.45)
        sharpness = _log_uniform(rng, 1, 6)
        pools = side * (np.logaddexp(0, sharpness * knee) + _log_uniform(rng, 0.002, 0.3) * knee)
        if rng.random() < 0.3:  # and the other levels off too
            pools = np.tanh(pools / (np.abs(pools).mean() * rng.uniform(1.5, 4)))
    elif kind == "probability":
        pools = expit(_log_uniform(rng, 1, 14) * (pools - rng.normal(0, 0.25)))
    elif kind == "tails":
        pools = np.sinh(rng.uniform(0.5, 1.6) * (pools.clip(-5, 5) - rng.normal(0, 0.5)))
    return pools


def _digitised(pools: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.08:
        pools = np.minimum(pools, np.quantile(pools[1], rng.uniform(0.4, 0.98)))
    if rng.random() < 0.04:
        pools = np.maximum(pools, np.quantile(pools[0], rng.uniform(0.02, 0.5)))
    if rng.random() < 0.1:
        pools = np.round(pools / pools[:2].std() * _log_uniform(rng, 3, 60))
    return pools


# Encoder worlds: identities in a few dimensions, and pairs of their items.


def _encoder(rng: Generator) -> tuple[np.ndarray, float]:
    few = rng.random() < 0.5
    identities = int(rng.choice([4, 5, 6, 8, 10, 12, 15, 20, 30])) if few else _ITEMS // 4
    identity = np.arange(_ITEMS) % identities
    clean = _confused_items(identity, rng) if few else _scattered_items(identity, rng)
    views = np.stack([clean, _through_a_worse_camera(clean, rng)]).astype(np.float32)
    if rng.random() < 0.65:
        views += (
            np.sqrt(clean.var(axis=0).mean()) * rng.standard_normal(clean.shape[1]) * rng.exponential(0.3)
        )
        views /= np.linalg.norm(views, axis=-1, keepdims=True)

    # The worse camera takes no pairs, all, or some: two cameras on one key, or a drift half done. It takes
    # both of a pair's items or only the probe. A cross pair's probe is from another pair.
    worse_share = rng.choice([0, 1, rng.random()], p=[0.52, 0.3, 0.18])
    probe_view, crossed_view = (rng.random((2, POOL)) < worse_share).astype(int)
    rows = rng.integers(_ITEMS, size=POOL)
    first = views[probe_view * (rng.random() < 0.6), rows]
    power = 0.5 if rng.random() < 0.7 else 1  # cosine distance is the squared one, on a sphere

    def distances(offsets: np.ndarray, view: np.ndarray) -> np.ndarray:
        difference = first - views[view, (rows + offsets) % _ITEMS]
        return np.vecdot(difference, difference) ** power

    strangers = rng.integers(1, identities, (6, POOL)) + identities * rng.integers(_ITEMS, size=(6, POOL))
    candidates = rng.integers(2, 7) if rng.random() < 0.05 else 1  # the nearest of several is a look-alike
    matches = distances(identities * rng.integers(1, _ITEMS // identities, POOL), probe_view)
    non_matches = np.min([distances(offsets, probe_view) for offsets in strangers[:candidates]], axis=0)
    pools = np.stack([matches, non_matches, distances(strangers[0], crossed_view)]).astype(float)
    return pools, 1 / identities * (rng.random() < 0.85)


def _through_a_worse_camera(items: np.ndarray, rng: Generator) -> np.ndarray:
    """The items fade towards one point, and scatter."""
    towards = items[rng.integers(_ITEMS, size=3)].mean(axis=0)
    fade = rng.beta(2, _log_uniform(rng, 1, 10), (_ITEMS, 1))
    scatter = rng.standard_normal(items.shape) * items.std(axis=0) * _log_uniform(rng, 0.05, 0.5)
    return items + fade * (towards - items) + scatter


def _scattered_items(identity: np.ndarray, rng: Generator) -> np.ndarray:
    """Many identities, each a cloud round its own centre. Some pictures are better than others."""
    dimension = int(_log_uniform(rng, 3, 32))
    axes = np.arange(1, dimension + 1) ** -rng.uniform(0, 0.8)
    centres = rng.standard_normal((identity.max() + 1, dimension)) * axes
    quality = np.exp(rng.normal(0, rng.uniform(0.05, 0.45), (_ITEMS, 1)))
    noise = rng.standard_normal((_ITEMS, dimension)) * axes ** rng.uniform(0.4, 1)
    noise *= _log_uniform(rng, 0.35, 1.2) * (dimension / 12) ** 0.3 * centres.std() / noise.std()
    return centres[identity] + quality * noise


def _confused_items(identity: np.ndarray, rng: Generator) -> np.ndarray:
    """A few identities that the encoder was trained on. It puts a doubtful item between their centres."""
    count = identity.max() + 1
    dimension = min(count, 12)
    kinship = rng.standard_normal((count, rng.integers(1, 5))) * rng.uniform(0, 0.5)
    centres = np.eye(count, dimension) if count <= 12 else rng.standard_normal((count, dimension)) / 3.5
    centres = centres * np.exp(rng.normal(0, rng.uniform(0, 0.3), (count, 1)))
    centres += kinship @ rng.standard_normal((kinship.shape[1], dimension)) / np.sqrt(dimension)
    centres -= centres.mean(axis=0)
    doubt = _log_uniform(rng, 0.14, 0.55) * np.exp(rng.normal(0, rng.uniform(0, 0.4), (_ITEMS, 1)))
    seen = centres[identity] + doubt * rng.standard_normal((_ITEMS, dimension))
    closeness = seen @ centres.T - (centres**2).sum(axis=1) / 2
    items = softmax(closeness * _log_uniform(rng, 0.5, 1.8) / doubt.mean() ** 1.5, axis=1) @ centres
    return items + _log_uniform(rng, 0.03, 0.5) * (seen - items)
