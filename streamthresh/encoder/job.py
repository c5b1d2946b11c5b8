"""One whole training job: hold some examples out, train with a progress bar, save, and measure."""

import logging
import sys
from collections import deque
from pathlib import Path
from statistics import fmean

import jax
import msgspec
import numpy as np
from rich.console import Console
from rich.progress import Progress

from streamthresh.encoder import storage
from streamthresh.encoder.devices import describe, find_devices
from streamthresh.encoder.examples import Examples
from streamthresh.encoder.images import takes_images
from streamthresh.encoder.network import Network, embed_all
from streamthresh.encoder.recipe import Recipe
from streamthresh.encoder.training import train
from streamthresh.errors import InputError
from streamthresh.evaluate.roc import Roc
from streamthresh.threshold.metrics import distances

log = logging.getLogger(__name__)

LOGGED_LINES = 10


class HeldOut(msgspec.Struct, frozen=True):
    """How the encoder does on items that it did not train on, at their equal-error threshold."""

    items: int
    pairs: int
    threshold: float
    balanced_error: float


class Trained(msgspec.Struct, frozen=True):
    model_id: str
    input_shape: tuple[int, ...]
    metric: str
    margin: float
    held_out: HeldOut


def train_and_save(examples: Examples, recipe: Recipe, folder: Path, device: str = "auto") -> Trained:
    devices = find_devices(device)[:1]
    rng = np.random.default_rng(recipe.seed)
    training, held_out = examples.split(recipe.held_out, rng)
    shape = examples.items.shape[1:]
    if takes_images(shape) and examples.items.max() <= 1:
        log.warning("No value is above 1. Send inputs on that scale, and no image files, which run to 255")
    try:
        folder.mkdir(parents=True, exist_ok=True)  # Now, so that a wrong path costs no training.
        log.info("Training on %s; input shape %s; on %s", training, shape, describe(devices))
        with jax.default_device(devices[0]):
            network = _train_with_progress(training, recipe)
            measured = _measure(network, held_out, recipe, rng)
        saved = storage.save(network, recipe, folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write: {error.strerror}") from None
    return Trained(saved.model_id, shape, saved.metric, saved.margin, measured)


def _train_with_progress(examples: Examples, recipe: Recipe) -> Network:
    """A bar on a terminal; elsewhere, a few log lines."""
    losses = deque[float](maxlen=50)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Compiling", total=recipe.steps)

        def show(step: int, loss: float) -> None:
            losses.append(loss)
            bar.update(task, completed=step, description=f"Training, loss {fmean(losses):.3f}")
            if bar.disable and step % max(recipe.steps // LOGGED_LINES, 1) == 0:
                log.info("Step %d of %d, loss %.3f", step, recipe.steps, fmean(losses))

        return train(examples, recipe, show)


def _measure(network: Network, examples: Examples, recipe: Recipe, rng: np.random.Generator) -> HeldOut:
    rows, same = examples.pairs(rng)
    left, right = embed_all(network, examples.items)[rows]
    scores = distances(left, right, recipe.metric)
    threshold = Roc(scores[same], scores[~same]).equal_error()
    error = (np.mean(scores[same] >= threshold) + np.mean(scores[~same] < threshold)) / 2
    return HeldOut(len(examples), len(same), threshold, float(error))
