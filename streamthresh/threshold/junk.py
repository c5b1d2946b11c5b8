"""Takes out of a sample what is no distance at all: failure codes, and values from nowhere."""

import numpy as np

_SMALLEST_SPIKE = 0.005
_LARGEST_SPIKE = 0.1  # a larger one may be most of a class, as when a matcher saturates
_SPIKE_HEIGHT = 6  # times as many pairs as either neighbouring value
_FAR = 100  # widths of the rest of the sample
_STRAY_SHARE = 0.01


def without_junk(sample: np.ndarray) -> np.ndarray:
    """Both samples are sorted. Junk is known by its shape and never by its value, so units do not matter."""
    return _without_far_side(_without_spikes(sample))


def _without_spikes(sample: np.ndarray) -> np.ndarray:
    run = max(int(_SMALLEST_SPIKE * len(sample)), _SPIKE_HEIGHT)
    if not (sample[run:] == sample[:-run]).any():
        return sample
    values, counts = np.unique(sample, return_counts=True)
    padded = np.pad(counts, 1)
    neighbours = np.maximum(padded[:-2], padded[2:])
    spikes = (counts > run) & (counts > _SPIKE_HEIGHT * neighbours) & (counts < _LARGEST_SPIKE * len(sample))
    # Scores of only a few distinct values are all spikes, and none of them is junk.
    return sample if len(values) < 10 else values[~spikes].repeat(counts[~spikes])


def _without_far_side(sample: np.ndarray) -> np.ndarray:
    """Drops what a vast gap parts from the rest, if it is one value or very few pairs."""
    while len(sample) > 2:
        gaps = sample[1:] - sample[:-1]
        widest = int(gaps.argmax())
        far, rest = sorted(np.split(sample, [widest + 1]), key=len)
        stray = far[0] == far[-1] or len(far) < _STRAY_SHARE * len(sample)
        if not (stray and gaps[widest] > _FAR * (rest[-1] - rest[0]) > 0):
            break
        sample = rest
    return sample
