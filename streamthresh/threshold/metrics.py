"""Distances between embeddings."""

import numpy as np

from streamthresh.options import Metric


def distances(a: np.ndarray, b: np.ndarray, metric: Metric) -> np.ndarray:
    """Along the last axis, in float64. A row's result does not depend on the rows that come with it."""
    if metric == "cosine":
        a, b = a.astype(np.float64), b.astype(np.float64)
        lengths = np.sqrt(np.vecdot(a, a)) * np.sqrt(np.vecdot(b, b))
        cosine: np.ndarray = 1 - np.vecdot(a, b) / np.maximum(lengths, 1e-300)
        return cosine
    difference = np.subtract(a, b, dtype=np.float64)
    squares = np.vecdot(difference, difference)
    result: np.ndarray = squares if metric == "sqeuclidean" else np.sqrt(squares)
    return result
