"""Made-up pairs with known labels, and the ways in which the core's tests run them."""

import numpy as np
from hypothesis import settings

from streamthresh.events import from_fields
from streamthresh.options import Options, Settings
from streamthresh.pipeline import Pipeline

METHODS = ("auto", "valley")
seeded = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def humps(count, share=0.4, seed=0, low=(0.35, 0.08), high=(1.0, 0.15)):
    """Distances of two Gaussian classes. With the defaults, any threshold from 0.5 to 0.7 is good."""
    rng = np.random.default_rng(seed)
    return np.where(rng.random(count) < share, rng.normal(*low, count), rng.normal(*high, count))


def drifting(seed=0):
    return np.concatenate([humps(2500, seed=seed), 1.7 * humps(2500, seed=seed + 1)])


def embeddings(count, share=0.4, identities=500, noise=0.45, seed=0):
    """Pairs (2, count, 16), whether each matches, and the identity of each first item."""
    centres = np.random.default_rng(99).standard_normal((identities, 16))
    rng = np.random.default_rng(seed)
    first, same = rng.integers(identities, size=count), rng.random(count) < share
    second = np.where(same, first, (first + rng.integers(1, identities, count)) % identities)
    return centres[[first, second]] + noise * rng.standard_normal((2, count, 16)), same, first


def lengths(pairs):
    return np.linalg.norm(pairs[0] - pairs[1], axis=-1)


def pipeline(**options):
    return Pipeline(Settings(Options(**options)))


def feed(pipeline, **fields):
    return list(pipeline.add(from_fields(fields)))


def replay(distances, **options):
    return feed(pipeline(**options), distance=distances)


def only_stream(pipeline):
    (stream,) = pipeline.streams.values()
    return stream
