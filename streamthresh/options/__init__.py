"""The estimator's options, and their overrides per key, model and pool."""

from streamthresh.options.overrides import Override, Settings
from streamthresh.options.values import FEWEST_PAIRS, MAX_WINDOW, Method, Metric, Options, Traffic

__all__ = ["FEWEST_PAIRS", "MAX_WINDOW", "Method", "Metric", "Options", "Override", "Settings", "Traffic"]
