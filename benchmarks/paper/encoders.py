"""The 32 training runs, and the cache of their embeddings."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from streamthresh.encoder import storage
from streamthresh.encoder.examples import Identities
from streamthresh.encoder.network import embed_all
from streamthresh.encoder.recipe import Recipe
from streamthresh.encoder.training import train

log = logging.getLogger(__name__)

# Sized so that all runs together take under an hour of one core.
RECIPES = {
    "mnist": Recipe(steps=2000),
    "cifar10": Recipe(steps=3000, width=24, flip=True),
    "lfw": Recipe(steps=2200, flip=True),
    "vehicles": Recipe(steps=400, shift=0.07, flip=True),
}
REPEATS = 5
OTHER_VARIANTS = [("contrastive", True), ("contrastive", False), ("triplet", False)]
SHORTER = 0.6  # The other variants' share of the steps.


@dataclass(frozen=True)
class Run:
    data_set: str
    recipe: Recipe

    @property
    def variant(self) -> str:
        return f"{self.recipe.loss}, {'normalised' if self.recipe.normalize else 'raw'}"

    @property
    def name(self) -> str:
        return f"{self.data_set}-{self.variant.replace(', ', '-')}-{self.recipe.seed}"


def plan() -> list[Run]:
    """The repeats of normalised triplet training, then one run of each other variant."""
    repeated = [
        Run(data_set, replace(recipe, seed=seed))
        for seed in range(REPEATS)
        for data_set, recipe in RECIPES.items()
    ]
    return repeated + [
        Run(data_set, replace(recipe, loss=loss, normalize=normalize, steps=int(recipe.steps * SHORTER)))
        for loss, normalize in OTHER_VARIANTS
        for data_set, recipe in RECIPES.items()
    ]


def embeddings(run: Run, data: Path, work: Path) -> tuple[Identities, Identities]:
    """The validation and the test embeddings of a run. It is trained unless `work` has it, by this recipe."""
    cache = work / run.name / "embeddings.npz"
    if not cache.exists() or np.load(cache)["recipe"] != repr(run.recipe):
        _train(run, data, cache)
    with np.load(cache) as saved:
        return Identities(saved["x_valid"], saved["y_valid"]), Identities(saved["x_test"], saved["y_test"])


def _train(run: Run, data: Path, cache: Path) -> None:
    started = time.process_time()
    arrays = np.load(data / f"{run.data_set}.npz")
    examples = Identities(arrays["x_train"], arrays["y_train"])
    training, validation = examples.split(run.recipe.held_out, np.random.default_rng(run.recipe.seed))
    network = train(training, run.recipe)
    storage.save(network, run.recipe, cache.parent)
    unfinished = cache.with_name("unfinished.npz")
    np.savez(
        unfinished,
        recipe=repr(run.recipe),
        x_valid=embed_all(network, validation.items),
        y_valid=validation.labels,
        x_test=embed_all(network, arrays["x_test"]),
        y_test=arrays["y_test"],
    )
    unfinished.replace(cache)
    jax.clear_caches()
    log.info("Trained %s in %.0f s of CPU time", run.name, time.process_time() - started)
