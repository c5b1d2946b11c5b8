"""Distances between embeddings."""

import numpy as np

from streamthresh.options import Metric


def distances(a: np.ndarray, b: np.ndarray, metric: Metric) -> np.ndarray:
    """Along the last axis, in float64. A row's result does not depend on the rows that come with it."""
    result: np.ndarray
    if metric == "cosine":
        a, b = a.astype(np.float64), b.astype(np.float64)
        result = 1 - _dot(a, b) / np.maximum(np.sqrt(_dot(a, a)) * np.sqrt(_dot(b, b)), 1e-300)
        return result
    difference = np.subtract(a, b, dtype=np.float64)
    result = _dot(difference, difference)
    return result if metric == "sqeuclidean" else np.sqrt(result)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product: np.ndarray = np.vecdot(a, b)
    return product
