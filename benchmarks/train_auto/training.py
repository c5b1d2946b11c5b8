"""Fits the splitter's weights to examples."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator

from benchmarks.train_auto.examples import Examples
from streamthresh.threshold.features import CURVES, EDGES, SCALARS
from streamthresh.threshold.splitter import HARM, SOFTNESS, forward

Weights = dict[str, jax.Array]

_BATCH = 256
_LOCAL, _NARROW, _WHOLE = 24, 5, 128
_LAYERS = {
    "local": (CURVES, _LOCAL),
    "local_scalars": (SCALARS, _LOCAL),
    "narrow": (_LOCAL, _NARROW),
    "gather": (EDGES * _NARROW + SCALARS, _WHOLE),
    "think1": (_WHOLE, _WHOLE),
    "think2": (_WHOLE, _WHOLE),
    "think3": (_WHOLE, _WHOLE),
    "spread": (_WHOLE, EDGES * _NARROW),
    "merge": (_LOCAL + _NARROW, _LOCAL),
    "broadcast": (_WHOLE, _LOCAL),
    "per_edge": (_LOCAL, 4),
    "overall": (_WHOLE, 2),
}


def train(examples: Examples, epochs: int, rng: Generator) -> Iterator[Weights]:
    """Gives the weights after each epoch."""
    steps = len(examples.share) // _BATCH
    schedule = optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 2, epochs * steps)
    optimizer = optax.chain(optax.clip_by_global_norm(2), optax.adamw(schedule, weight_decay=0.1))

    @jax.jit
    def step(weights: Weights, state: optax.OptState, batch: Examples) -> tuple[Weights, optax.OptState]:
        gradients = jax.grad(lambda weights: sum(losses(weights, batch).values()))(weights)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state

    weights = _initial_weights(rng)
    state = optimizer.init(weights)
    for _ in range(epochs):
        for rows in rng.permutation(steps * _BATCH).reshape(steps, _BATCH):
            weights, state = step(weights, state, Examples(*(column[rows] for column in examples)))
        yield weights


@jax.jit
def losses(weights: Weights, batch: Examples) -> dict[str, jax.Array]:
    """Proper scoring rules, so that the outputs are expectations, and the regret of acting on them."""
    per_edge, overall = jax.vmap(lambda *inputs: forward(weights, *inputs, jnp))(batch.curves, batch.scalars)
    per_edge = per_edge.transpose(2, 0, 1)
    log_masses = jax.nn.log_softmax(per_edge[:3])
    below = jnp.exp(log_masses) @ jnp.triu(jnp.ones((EDGES, EDGES)))
    best_below = jnp.clip(jnp.arange(EDGES) - batch.best_edge[:, None] + 1, 0, 1)
    truth = jnp.stack([batch.matches_below, batch.non_matches_below, best_below])
    true_masses = jnp.diff(truth.at[..., -1].set(1), prepend=0)
    surprise = (jax.scipy.special.xlogy(true_masses, true_masses) - true_masses * log_masses).sum(axis=-1)
    regret = (1 - truth[0] + truth[1]) / 2 - batch.least_error[:, None]
    choice = jax.nn.softmax((below[0] - below[1]) / (2 * SOFTNESS))
    harm = optax.sigmoid_binary_cross_entropy(per_edge[3], regret > HARM)

    def with_both_classes(loss: jax.Array) -> jax.Array:
        return jnp.average(loss, weights=1 - batch.one_class)

    return {
        "histograms": with_both_classes(surprise[0] + surprise[1]),
        "rates": 20 * with_both_classes(((below[:2] - truth[:2]) ** 2).mean(axis=(0, 2))),
        "regret": 10 * with_both_classes((choice * regret).sum(axis=1)),
        "best": 0.15 * with_both_classes(surprise[2]),
        "harm": with_both_classes((harm * (1 / EDGES + jax.lax.stop_gradient(choice))).sum(axis=1)) / 2,
        "share": with_both_classes(optax.sigmoid_binary_cross_entropy(overall[:, 0], batch.share)),
        "one_class": optax.sigmoid_binary_cross_entropy(overall[:, 1], batch.one_class).mean(),
    }


def _initial_weights(rng: Generator) -> Weights:
    weights = {}
    for name, (inputs, outputs) in _LAYERS.items():
        gain = 0.1 if name in ("spread", "per_edge", "overall") else 1
        weights[f"{name}.kernel"] = jnp.array(rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs)))
        weights[f"{name}.bias"] = jnp.zeros(outputs)
    return weights
