"""The paper's rule (arXiv 2607.05329): the minimum of a two-Gaussian density between its modes."""

import numpy as np
from scipy.special import expit, ndtr

from streamthresh.threshold.findings import Findings, Rates
from streamthresh.threshold.histogram import histogram, without_outliers
from streamthresh.threshold.mixture import Mixture, fit_mixture
from streamthresh.updates import Estimated, Reason

_EDGES = 192
_GRID = expit(np.linspace(-14, 14, 513))  # from mean to mean, dense near each: a component may be very narrow


def assess(sample: np.ndarray, start: Mixture | None) -> Findings:
    # The fence is far enough out to leave any real tail alone: it only stops an absurd value from taking
    # a component for itself.
    binned = histogram(without_outliers(sample, tail=0.02, spans=1000), _EDGES)
    if binned is None:
        return Findings(reason=Reason.NO_VALLEY)
    mixture = fit_mixture(binned, start, tolerance=2e-5, steps=2000)
    threshold = valley(mixture)
    if threshold is None:
        return Findings(reason=Reason.NO_VALLEY, mixture=mixture)
    return Findings(threshold, mixture=mixture, rates=_gaussian_rates(mixture))


def valley(mixture: Mixture) -> float | None:
    """None where the density has one mode.

    >>> round(valley(Mixture(0.5, 0.0, 1.0, 6.0, 1.0)), 6), valley(Mixture(0.5, 0.0, 1.0, 1.5, 1.0))
    (3.0, None)
    """
    gap = mixture.high_mean - mixture.low_mean
    if not gap > 0:
        return None
    unit = mixture.rescaled(-mixture.low_mean / gap, 1 / gap)
    x = _GRID
    low, high = unit.log_densities(x)
    # The density falls where the low component's downward slope outweighs the high one's upward slope.
    falling = (low + np.log(x / unit.low_std**2)) - (high + np.log((1 - x) / unit.high_std**2))
    turns = np.flatnonzero((falling[:-1] > 0) & (falling[1:] <= 0))
    if len(turns):
        i = turns[0]
        position = x[i] + (x[i + 1] - x[i]) * falling[i] / (falling[i] - falling[i + 1])
        return mixture.low_mean + gap * float(position)
    return None


def _gaussian_rates(mixture: Mixture) -> Rates:
    def at(threshold: float) -> Estimated:
        fmr = ndtr((threshold - mixture.high_mean) / mixture.high_std)
        fnmr = ndtr((mixture.low_mean - threshold) / mixture.low_std)
        return Estimated(mixture.weight, float(fmr), float(fnmr))

    return at
