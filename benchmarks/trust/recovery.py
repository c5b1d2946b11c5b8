"""How many pairs after an abrupt change the threshold is back within a point of its steady regret."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from benchmarks.trust.data import CONDITIONS, Data, encoders, matchers
from benchmarks.trust.judging import HARM
from benchmarks.trust.population import Population
from streamthresh import Estimator

BEFORE, AFTER, STEADY = 8000, 12_000, 4000
SHARE = 0.5
MARGIN = 1
USABLE_ERROR = 20
HEADER = ["change", "streams", "needed a move", "median pairs", "90th percentile", "steady regret"]


def rows(data: Data, rng: Generator) -> Iterator[list[str]]:
    populations = [each for _, each in matchers(data, rng) if each.least_error <= USABLE_ERROR]
    changes = {
        "all distances shift by half of the gap": [
            (each, each.moved(1, sign * each.gap / 2)) for each in populations for sign in (-1, 1)
        ],
        "all distances grow or shrink 1.5 times": [
            (each, each.moved(scale, (1 - scale) * each.matches[0]))
            for each in populations
            for scale in (1.5, 1 / 1.5)
        ],
        "the images change": [
            (encoder.population(), encoder.population(condition))
            for encoder in encoders(data, rng)
            for condition in CONDITIONS
        ],
    }
    for name, cases in changes.items():
        if not cases:
            continue
        pairs, steady = np.array([_recover(*case, rng) for case in cases]).T
        moved = pairs[pairs > 0]
        waits = [f"{wait:,.0f}" for wait in np.percentile(moved, [50, 90])] if len(moved) else ["", ""]
        yield [name, str(len(cases)), str(len(moved)), *waits, f"{steady.mean():.1f}"]


def _recover(before: Population, after: Population, rng: Generator) -> tuple[int, float]:
    """The pairs until regret is first within the margin, and the steady regret."""
    estimator, start = Estimator(), BEFORE + rng.integers(500)
    estimator.learn_many(before.draw(rng, start, SHARE))
    thresholds = np.full(AFTER, estimator.threshold, float)
    for update in estimator.learn_many(after.draw(rng, AFTER, SHARE)):
        thresholds[update.pairs_seen - start :] = update.threshold
    regret = np.where(np.isnan(thresholds), HARM, after.regret(thresholds))
    steady = float(regret[-STEADY:].mean())
    return int(np.argmax(regret <= steady + MARGIN)), steady
