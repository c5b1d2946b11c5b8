"""The part of a data set that is used. `faces.py` imports this too, so it needs only NumPy."""

from pathlib import Path

import numpy as np

# The most images of one identity, for training and for testing.
MOST = {"mnist": (400, 120), "cifar10": (250, 80), "lfw": (6, 4), "vehicles": (2, 2)}


def subset(data: Path, name: str) -> dict[str, np.ndarray]:
    """`x_train`, `y_train`, `x_test` and `y_test`, with the first images of each identity of two or more."""
    arrays, kept = np.load(data / f"{name}.npz"), {}
    for part, most in zip(("train", "test"), MOST[name], strict=True):
        labels = arrays[f"y_{part}"]
        groups = (np.flatnonzero(labels == each)[:most] for each in np.unique(labels))
        rows = np.sort(np.concatenate([group for group in groups if len(group) > 1]))
        kept |= {f"x_{part}": arrays[f"x_{part}"][rows], f"y_{part}": labels[rows]}
    return kept
