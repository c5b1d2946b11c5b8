"""What a method concludes from one window."""

from collections.abc import Callable
from typing import NamedTuple

from streamthresh.threshold.mixture import Mixture
from streamthresh.updates import Estimated, Reason

Rates = Callable[[float], Estimated]


class Findings(NamedTuple):
    """A threshold, or the reason for having none."""

    threshold: float | None = None
    reason: Reason | None = None
    mixture: Mixture | None = None
    interval: tuple[float, float] | None = None
    # A function, because a guard or a pin may put another threshold in force than the one found here.
    rates: Rates | None = None
    changed: bool = False  # the classes are no longer those that the held threshold was fitted to
