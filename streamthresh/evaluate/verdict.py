"""Compares the method with its baseline, and with the rate that was asked for, allowing for chance."""

import math
from typing import NamedTuple

from streamthresh.evaluate.figures import Errors, Figures, StreamFigures
from streamthresh.options import Options

_CLEAR = 2  # standard errors


class Loss(NamedTuple):
    """The one figure by which an objective ranks rules. Lower is better."""

    name: str
    field: str

    def of(self, errors: Errors) -> float:
        value = float(getattr(errors, self.field))
        return 1 - value if self.field == "accuracy" else value


def loss_for(objective: str) -> Loss:
    if asked_fmr(objective) is not None:
        return Loss("false-match rate", "fmr")
    return (
        Loss("error rate", "accuracy")
        if objective == "accuracy"
        else Loss("balanced error", "balanced_error")
    )


def asked_fmr(objective: str) -> float | None:
    return Options(objective=objective).target_fmr


def comparable(figures: Figures) -> list[StreamFigures]:
    return [s for s in figures.streams if s.auc is not None and figures.baseline in s.rules]


def exceeds(rate: float | None, errors: Errors, non_matches: int) -> bool:
    """Whether there are more false matches than `rate` and chance explain."""
    if rate is None or errors.fmr is None:
        return False
    return errors.fmr > rate + _CLEAR * math.sqrt(rate * (1 - rate) / non_matches)


def gain(figures: Figures, streams: list[StreamFigures]) -> float:
    """How much better the method did in these streams than the baseline; 0 if chance could explain it.

    A replay in which the threshold never moved has gained nothing by adapting, whatever it is compared with.
    """
    assert figures.baseline is not None
    total = sum(stream.judged for stream in streams)
    difference = variance = 0.0
    for stream in streams:
        if stream.moves or figures.mode == "fit":
            (ours, our_variance), (theirs, their_variance) = _losses(stream, figures.baseline)
            difference += stream.judged / total * (theirs - ours)
            variance += (stream.judged / total) ** 2 * (our_variance + their_variance)
    return difference if abs(difference) > _CLEAR * math.sqrt(variance) else 0.0


def _losses(stream: StreamFigures, baseline: str) -> list[tuple[float, float]]:
    """The method's loss and the baseline's, each with its binomial variance."""
    both = stream.rules[stream.method], stream.rules[baseline]
    if (rate := asked_fmr(stream.objective)) is None:
        match_weight = stream.matches / stream.judged if stream.objective == "accuracy" else 0.5
    else:
        # Keeping to the rate comes first. Between two rules that do, the one that accepts more matches wins.
        match_weight = 0 if any(exceeds(rate, errors, stream.non_matches) for errors in both) else 1

    def loss(errors: Errors) -> tuple[float, float]:
        fmr, fnmr, other_weight = errors.fmr or 0, errors.fnmr or 0, 1 - match_weight
        variance = other_weight**2 * fmr * (1 - fmr) / stream.non_matches
        variance += match_weight**2 * fnmr * (1 - fnmr) / stream.matches
        return other_weight * fmr + match_weight * fnmr, variance

    return [loss(errors) for errors in both]
