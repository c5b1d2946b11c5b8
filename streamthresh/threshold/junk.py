"""Takes out of a sample what is no distance at all: failure codes, and values from nowhere."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SMALLEST_SPIKE = 0.005
_LARGEST_SPIKE = 0.1  # a larger one may be most of a class, as when a matcher saturates
_SPIKE_HEIGHT = 6  # times as many pairs as is usual for the values around it
_FAR = 100  # widths of the rest of the sample
_STRAY_SHARE = 0.01
_PERIODS = 9


def without_bursts(window: np.ndarray) -> np.ndarray:
    """Drops what lies a whole range beyond the usual range of a period. `window` is in order of arrival.

    A class shows in most periods, however rare and far away it is. One event's values do not.
    """
    if len(window) < _PERIODS:
        return window
    starts = np.arange(_PERIODS) * len(window) // _PERIODS
    lows, highs = (sorted(end.reduceat(window, starts).tolist()) for end in (np.minimum, np.maximum))
    low, high = lows[_PERIODS // 2], highs[_PERIODS // 2]
    floor, ceiling = low - (high - low), high + (high - low)
    if low == high or floor <= lows[0] <= highs[-1] <= ceiling:
        return window
    kept: np.ndarray = window[(window >= floor) & (window <= ceiling)]
    return kept


def without_junk(sample: np.ndarray) -> np.ndarray:
    """Both samples are sorted. Junk is known by its shape and never by its value, so units do not matter."""
    return _without_far_side(_without_spikes(sample))


def _without_spikes(sample: np.ndarray) -> np.ndarray:
    run = max(int(_SMALLEST_SPIKE * len(sample)), _SPIKE_HEIGHT)
    if not (sample[run:] == sample[:-run]).any():
        return sample
    values, counts = np.unique(sample, return_counts=True)
    usual = np.sort(sliding_window_view(np.pad(counts, 2), 5))[:, 2]  # a median, since codes come in twos
    spikes = (counts > run) & (counts > _SPIKE_HEIGHT * usual) & (counts < _LARGEST_SPIKE * len(sample))
    # Scores of only a few distinct values are all spikes, and none of them is junk.
    return sample if len(values) < 10 else values[~spikes].repeat(counts[~spikes])


def _without_far_side(sample: np.ndarray) -> np.ndarray:
    """Drops what a vast gap parts from the rest, if it is one value or very few pairs."""
    while len(sample) > 2:
        gaps = sample[1:] - sample[:-1]
        widest = int(gaps.argmax())
        far, rest = sorted(np.split(sample, [widest + 1]), key=len)
        stray = far[0] == far[-1] or len(far) < _STRAY_SHARE * len(sample)
        strays = int(_STRAY_SHARE * len(rest))  # there may be more, on either side
        if not (stray and gaps[widest] > _FAR * (rest[-1 - strays] - rest[strays]) > 0):
            break
        sample = rest
    return sample
