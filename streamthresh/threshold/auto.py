"""The default method."""

import msgspec
import numpy as np

from streamthresh.options import Options
from streamthresh.threshold import valley
from streamthresh.threshold.findings import Findings
from streamthresh.threshold.mixture import Mixture


class Memory(msgspec.Struct, frozen=True):
    """What `auto` carries from one refit to the next."""


def assess(
    sample: np.ndarray,
    strangers: np.ndarray,
    start: Mixture | None,
    current: float | None,
    anchor: float | None,
    memory: Memory,
    options: Options,
) -> tuple[Findings, Memory]:
    return valley.assess(sample, start), memory
