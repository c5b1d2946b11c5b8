"""The objective `fmr:RATE`: the threshold is a quantile of the strangers' distances, and never a guess."""

import math

import msgspec
import numpy as np

from streamthresh.options import Options
from streamthresh.threshold.findings import Findings
from streamthresh.threshold.reading import Reading
from streamthresh.updates import Estimated, Reason

FEWEST_FALSE_MATCHES = 20  # among the strangers, at the wanted rate; that knows the rate to within a quarter

_INTERVAL = 1.645  # standard deviations, for 90%
_STAY, _STAY_ANCHORED = 0.5, 2.6
_MOSTLY_MATCHES = 0.1
_TAIL_MOVED = 2.0  # standard deviations


def decide(
    reading: Reading,
    arrivals: np.ndarray,
    current: float | None,
    anchor: float | None,
    anonymous: bool,
    options: Options,
) -> Findings:
    """`arrivals` are the strangers, oldest first. If `anonymous`, some were paired blindly and may match."""
    rate = options.target_fmr
    assert rate is not None
    # A rate can be met however poor the matcher is, so only a ceiling that the user set applies here.
    if options.max_error is not None and reading.split.error.min() > options.max_error:
        return Findings(reason=Reason.POOR_SEPARATION, mixture=reading.mixture, rates=reading.rates)
    newest = _since_the_tail_moved(arrivals, rate)
    strangers = reading.strangers if newest is None else np.sort(newest)
    wanted = rate * len(strangers)
    if round(wanted) < FEWEST_FALSE_MATCHES:
        return Findings(reason=Reason.TAIL_UNKNOWN, mixture=reading.mixture)
    noise = math.sqrt(wanted * (1 - rate))
    ranks = [wanted - _INTERVAL * noise, wanted, wanted + _INTERVAL * noise]
    low, threshold, high = strangers.take(np.array(ranks, int), mode="clip").tolist()
    if anonymous and reading.at(threshold, reading.split.non_matches_below) < _MOSTLY_MATCHES * rate:
        # With few identities the closest cross pairs are true matches, and they hide the strangers' tail.
        return Findings(reason=Reason.TAIL_UNKNOWN, mixture=reading.mixture)
    leeway = noise * (_STAY_ANCHORED if current == anchor else _STAY)
    if current is not None and abs(strangers.searchsorted(current) - wanted) < leeway:
        threshold = current

    def rates(threshold: float) -> Estimated:
        fmr = int(strangers.searchsorted(threshold)) / len(strangers)
        return msgspec.structs.replace(reading.rates(threshold), fmr=fmr)

    return Findings(threshold, None, reading.mixture, (min(low, threshold), max(high, threshold)), rates)


def _since_the_tail_moved(strangers: np.ndarray, rate: float) -> np.ndarray | None:
    """The fewest new ones that will do, if their tail has moved: it can, long before the bulk does."""
    fewest = math.ceil(FEWEST_FALSE_MATCHES / rate)
    if len(strangers) < 2 * fewest:
        return None
    older, newest = strangers[:-fewest], strangers[-fewest:]
    rank = int(rate * len(older))
    found = np.count_nonzero(newest < np.partition(older, rank)[rank])
    noise = math.sqrt(FEWEST_FALSE_MATCHES * len(strangers) / len(older))
    return newest if found - FEWEST_FALSE_MATCHES > _TAIL_MOVED * noise else None
