"""Siamese encoders: training, saving, and running them. Importing this loads neither JAX nor Flax."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from streamthresh.encoder.model import EncoderModel, from_factory, names_a_factory

if TYPE_CHECKING:
    from streamthresh.embedding import PairEncoder

__all__ = ["EncoderModel", "load_encoder"]


def load_encoder(
    spec: str | Path, device: str = "auto", compilation_cache: Path | None = None
) -> PairEncoder:
    """The encoder in a folder that `train` wrote, or from `package.module:factory`, compiled and ready."""
    from streamthresh.encoder.devices import find_devices, use_compilation_cache
    from streamthresh.encoder.runner import Runner

    devices = find_devices(device)
    if compilation_cache is not None:
        use_compilation_cache(compilation_cache)
    if names_a_factory(str(spec)):
        return Runner(from_factory(str(spec)), devices)
    from streamthresh.encoder.storage import load

    return Runner(load(Path(spec)), devices)
