"""The objective `fmr:RATE`: the threshold is a quantile of the strangers' distances, and never a guess."""

import math

import numpy as np
from msgspec.structs import replace

from streamthresh.threshold.evidence import Evidence
from streamthresh.threshold.method import Findings, Terms
from streamthresh.threshold.survey import Survey
from streamthresh.updates import Estimated, Reason

FEWEST_FALSE_MATCHES = 20  # among the strangers, at the wanted rate; that knows the rate to within a quarter

# In standard deviations of the count of false matches.
_INTERVAL = 1.645  # for 90%
_STAY, _STAY_ANCHORED = 0.5, 2.6  # how much too strict a threshold may be; only the first, how much too loose
_TAIL_MOVED = 2.0

_MOSTLY_MATCHES = 0.1


def decide(found: Survey, evidence: Evidence, terms: Terms) -> Findings:
    reading, (options, current, anchor) = found.reading, terms
    rate = options.target_fmr
    assert rate is not None
    # A rate can be met however poor the matcher is, so only a ceiling that the user set applies here.
    if options.max_error is not None and reading.split.error.min() > options.max_error:
        return Findings(reason=Reason.POOR_SEPARATION, rates=reading.rates)
    newest = _since_the_tail_moved(found.strangers.arrivals, rate)
    strangers = found.strangers.sorted if newest is None else np.sort(newest)
    wanted = rate * len(strangers)
    if round(wanted) < FEWEST_FALSE_MATCHES:
        return Findings(reason=Reason.TAIL_UNKNOWN)
    noise = math.sqrt(wanted * (1 - rate))
    ranks = [wanted - _INTERVAL * noise, wanted, wanted + _INTERVAL * noise]
    low, threshold, high = strangers.take(np.array(ranks, int), mode="clip").tolist()
    non_matches_below = reading.at(threshold, reading.split.non_matches_below)
    if found.crossed and evidence.anonymous and non_matches_below < _MOSTLY_MATCHES * rate:
        # With few identities the closest cross pairs are true matches, and they hide the strangers' tail.
        return Findings(reason=Reason.TAIL_UNKNOWN)

    def excess(threshold: float) -> float:
        return float(strangers.searchsorted(threshold) - wanted) / noise

    if current is not None and -(_STAY_ANCHORED if current == anchor else _STAY) < excess(current) < _STAY:
        threshold = current

    def rates(threshold: float) -> Estimated:
        return replace(reading.rates(threshold), fmr=int(strangers.searchsorted(threshold)) / len(strangers))

    interval = min(low, threshold), max(high, threshold)
    return Findings(threshold, None, None, interval, rates, too_loose=lambda other: excess(other) >= _STAY)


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
