"""What the splitter sees of a window: curves over the histogram's edges, none of which has a unit."""

import math

import numpy as np
from scipy.special import ndtr

from streamthresh.threshold.histogram import Histogram
from streamthresh.threshold.mixture import Mixture

EDGES = 48
CURVES = 11
SCALARS = 5
FEWEST_STRANGERS = 30

_RAMP = np.linspace(0, 1, EDGES)


def features(binned: Histogram, mixture: Mixture, strangers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curves (EDGES, CURVES) and scalars (SCALARS,), each of about unit size. `strangers` is sorted."""
    x, below = binned.edges, binned.below
    mass = _steps(below)
    unit = mixture.on_unit_axis(binned)
    low, high = unit.log_densities(x)
    fitted = unit.weight * ndtr((x - unit.low_mean) / unit.low_std)
    fitted += (1 - unit.weight) * ndtr((x - unit.high_mean) / unit.high_std)

    curves = np.zeros((CURVES, EDGES), np.float32)
    curves[0] = log_mass = np.log(EDGES * mass + 0.003)  # the splitter's outputs are relative to this
    curves[1] = np.log(np.abs(2 - EDGES * mass) + 0.02)  # the bin's width, since the two sum to a constant
    curves[2] = EDGES * mass - 1
    curves[3] = 6 * (below - _RAMP)
    curves[4] = np.log((below + 1e-3) / (1.001 - below)) / 2
    curves[5] = np.tanh((low - high) / 4)
    curves[6] = np.arcsinh(60 * (fitted - below))
    scalars = np.zeros(SCALARS, np.float32)
    scalars[:2] = math.log(binned.size / 3000), 4 * unit.weight - 2

    if len(strangers) >= FEWEST_STRANGERS:
        theirs = strangers.searchsorted(binned.origin + binned.span * x) / len(strangers)
        # For any shapes, the window's lead over true strangers peaks where balanced error is least.
        lead = below - theirs
        peak = lead[np.abs(lead).argmax()]
        noise = math.sqrt(1 / binned.size + 1 / len(strangers))
        curves[7] = 2 * lead / math.copysign(abs(peak) + noise / 2, peak)
        curves[8] = np.arcsinh(20 * lead)
        curves[9] = np.log(EDGES * _steps(theirs) + 0.02) - np.logaddexp(log_mass, -4)
        curves[10] = np.log((theirs + 1e-3) / (1.001 - theirs)) / 2
        scalars[2:] = 1, math.log(len(strangers) / 3000), math.asinh(peak / noise) / 2
    return curves.T, scalars


def _steps(cumulative: np.ndarray) -> np.ndarray:
    steps = cumulative.copy()
    steps[1:] -= cumulative[:-1]
    np.maximum(steps, 0, out=steps)
    return steps
