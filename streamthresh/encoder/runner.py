"""Runs a model on pairs: one jitted function over both sides of a padded batch, spread over all devices.

Every batch size is compiled ahead of time for both item types. Only those executables are ever called,
so nothing that arrives later can cause a compilation.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from streamthresh.encoder.devices import describe
from streamthresh.encoder.inputs import read_pairs
from streamthresh.encoder.model import EncoderModel
from streamthresh.errors import InputError
from streamthresh.events import MAX_DIMENSION

log = logging.getLogger(__name__)

ITEM_TYPES = (np.dtype(np.uint8), np.dtype(np.float32))
# Pairs per device. On a CPU, larger batches fall out of its caches and run slower.
CPU_BATCH_SIZES = (1, 4, 16, 64)
ACCELERATOR_BATCH_SIZES = (4, 16, 64, 256)


class Runner:
    """A `PairEncoder`."""

    def __init__(self, model: EncoderModel, devices: list[jax.Device]) -> None:
        self.model_id = model.model_id
        self.metric = model.metric
        self.margin = model.margin
        self.input_shape = model.input_shape
        self.texts_cut = self.items_encoded = self.items_reused = 0
        per_device = CPU_BATCH_SIZES if devices[0].platform == "cpu" else ACCELERATOR_BATCH_SIZES
        self.batch_sizes = [size * len(devices) for size in per_device]

        mesh = Mesh(devices, "pairs")
        everywhere, spread = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("pairs"))
        weights, forward = _separate_weights(model)
        self._weights = jax.device_put(weights, everywhere)
        self.dimension = _checked_dimension(model, forward, self._weights)
        jitted = jax.jit(forward, in_shardings=(everywhere, spread), out_shardings=spread)
        self._executables = {}
        for dtype in ITEM_TYPES:
            for size in self.batch_sizes:
                blank = np.zeros((size, 2, *self.input_shape), dtype)
                self._executables[dtype, size] = jitted.lower(self._weights, blank).compile()
                self._executables[dtype, size](self._weights, blank).block_until_ready()
        log.info("Encoder %s, input shape %s, runs on %s", self.model_id, self.input_shape, describe(devices))

    def read(self, sides: Any) -> np.ndarray:
        return read_pairs(sides, self.input_shape)

    def submit(self, pairs: Sequence[np.ndarray]) -> Callable[[], np.ndarray]:
        """Takes arrays (2, N, *input_shape). uint8 ones travel apart from the others, as they are."""
        is_uint8 = np.repeat(
            np.array([event.dtype == np.uint8 for event in pairs], bool), [event.shape[1] for event in pairs]
        )
        as_bytes = self._dispatch([event for event in pairs if event.dtype == np.uint8], ITEM_TYPES[0])
        as_floats = self._dispatch([event for event in pairs if event.dtype != np.uint8], ITEM_TYPES[1])

        def wait() -> np.ndarray:
            embeddings = np.empty((2, len(is_uint8), self.dimension), np.float32)
            for rows, results in ((is_uint8, as_bytes), (~is_uint8, as_floats)):
                if results:
                    embeddings[:, rows] = np.concatenate(results)[: rows.sum()].swapaxes(0, 1)
            return embeddings

        return wait

    def _dispatch(self, pairs: list[np.ndarray], dtype: np.dtype[Any]) -> list[jax.Array]:
        """Starts the work and returns at once. Only the last result has rows of padding."""
        count = sum(event.shape[1] for event in pairs)
        if count == 0:
            return []
        sizes = list(plan_batches(count, self.batch_sizes))
        # Pairs come first here, so that the two sides of each stay on one device.
        staged = np.zeros((sum(sizes), 2, *self.input_shape), dtype)
        np.concatenate([event.swapaxes(0, 1) for event in pairs], out=staged[:count])
        batches = np.split(staged, np.cumsum(sizes[:-1], dtype=int))
        results = [self._executables[dtype, len(batch)](self._weights, batch) for batch in batches]
        for result in results:
            result.copy_to_host_async()
        return results


def plan_batches(count: int, sizes: Sequence[int]) -> Iterator[int]:
    """Batches that cover `count` pairs. Only the smallest size is ever padded by more than a quarter.

    >>> list(plan_batches(150, [1, 4, 16, 64])), list(plan_batches(50, [1, 4, 16, 64]))
    ([64, 64, 16, 4, 1, 1], [64])
    """
    while count > 0:
        size = max((size for size in sizes if 3 * size <= 4 * count), default=sizes[0])
        yield size
        count -= size


def _separate_weights(model: EncoderModel) -> tuple[dict[int, Any], Callable[..., jax.Array]]:
    """The arrays inside a module become arguments, or each executable would hold its own copy of them."""
    leaves, structure = jax.tree.flatten(model.embed)
    weights = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.Array | np.ndarray)}

    def forward(weights: dict[int, Any], pairs: jax.Array) -> jax.Array:
        embed = jax.tree.unflatten(structure, [weights.get(index, leaf) for index, leaf in enumerate(leaves)])
        items = pairs.reshape(-1, *model.input_shape).astype(jnp.float32)
        embeddings = jnp.asarray(embed(items), jnp.float32)
        if embeddings.ndim != 2 or len(embeddings) != len(items):
            raise ValueError(
                f"it gives shape {embeddings.shape} for {len(items)} items, not ({len(items)}, E)"
            )
        return embeddings.reshape(len(pairs), 2, embeddings.shape[1])

    return weights, forward


def _checked_dimension(model: EncoderModel, forward: Callable[..., jax.Array], weights: Any) -> int:
    try:
        pairs = jax.ShapeDtypeStruct((3, 2, *model.input_shape), np.float32)
        dimension: int = jax.eval_shape(forward, weights, pairs).shape[-1]
    except Exception as error:  # The user's code may raise anything.
        raise InputError(
            f"model {model.model_id!r} cannot embed items of shape {model.input_shape}: {error}"
        ) from error
    if not 0 < dimension <= MAX_DIMENSION:
        raise InputError(
            f"model {model.model_id!r} gives {dimension:,} numbers; the limit is {MAX_DIMENSION:,}"
        )
    return dimension
