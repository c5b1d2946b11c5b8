"""Gates that see 98% matches: what references, cross pairs and subjects are worth to them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.trust.data import USABLE_ERROR, Data, Encoder, Population
from streamthresh import Estimator, Update

SHARE = 0.98
EVENT, EVENTS, UNJUDGED_EVENTS = 500, 32, 12
REPEATS = 3
RATE = 0.001
HARM = 5


class Outcome(NamedTuple):
    """One stream's updates after its warm-up."""

    population: Population
    updates: list[Update]

    @property
    def supported(self) -> np.ndarray:
        return np.array([update.threshold for update in self.updates if update.status == "ok"], float)


def balanced_table(data: Data, rng: Generator) -> Iterator[list[str]]:
    yield ["the gate sends", "streams", "`ok`", "regret under `ok`", "harmful"]
    for name, outcomes in _gates(data, rng, "balanced", (0, EVENT // 10)):
        regrets = np.concatenate([each.population.regret(each.supported) for each in outcomes])
        updates = sum(len(each.updates) for each in outcomes)
        mean = f"{regrets.mean():.1f}" if len(regrets) else ""
        harmful = (regrets > HARM).sum() / updates
        yield [name, str(len(outcomes)), f"{len(regrets) / updates:.0%}", mean, f"{harmful:.0%}"]


def false_match_table(data: Data, rng: Generator) -> Iterator[list[str]]:
    yield ["the gate sends", "streams", "`ok`", "true FMR under `ok`: median", "5th to 95th percentile"]
    for name, outcomes in _gates(data, rng, f"fmr:{RATE}", (0, EVENT // 10, 4 * EVENT)):
        rates = np.concatenate([each.population.fmr(each.supported) for each in outcomes])
        updates = sum(len(each.updates) for each in outcomes)
        cells = ["", ""]
        if len(rates):
            low, median, high = np.percentile(rates, [5, 50, 95])
            cells = [f"{median:.5f}", f"{low:.5f} to {high:.5f}"]
        yield [name, str(len(outcomes)), f"{len(rates) / updates:.0%}", *cells]


def _gates(
    data: Data, rng: Generator, objective: str, references: tuple[int, ...]
) -> Iterator[tuple[str, list[Outcome]]]:
    populations = data.populations(rng, USABLE_ERROR) * REPEATS
    for count in references:
        name = f"scores, and {count / EVENT:g} references per pair" if count else "scores alone"
        yield name, [_scores(each, count, objective, rng) for each in populations]
    for many, people in [(True, "many people"), (False, "few people")]:
        encoders = [each for each in data.encoders if each.has_many_identities == many] * REPEATS
        for named in (False, True) if encoders else ():
            outcomes = [_embeddings(each, named, objective, rng) for each in encoders]
            yield f"embeddings of {people}{', with `subject`' * named}", outcomes


def _scores(population: Population, references: int, objective: str, rng: Generator) -> Outcome:
    estimator, updates = Estimator(objective=objective), []
    for _ in range(EVENTS):
        estimator.learn_many(population.draw(rng, references, 0), reference=True)
        updates += estimator.learn_many(population.draw(rng, EVENT, SHARE))
    return _judged(population, updates)


def _embeddings(encoder: Encoder, named: bool, objective: str, rng: Generator) -> Outcome:
    pairs, subjects = encoder.pairs(rng, EVENT * EVENTS, SHARE)
    updates = Estimator(objective=objective).learn_many(pairs, subject=subjects if named else None)
    return _judged(encoder.population(rng), updates)


def _judged(population: Population, updates: list[Update]) -> Outcome:
    return Outcome(population, [update for update in updates if update.pairs_seen > EVENT * UNJUDGED_EVENTS])
