"""The default method: whether a window supports a threshold, and whether that is worth a move.

`reading.py` says what one window shows. This file weighs that against what the stream has shown before.
"""

import msgspec
import numpy as np

from streamthresh.options import Options
from streamthresh.threshold.baseline import Baseline, Change
from streamthresh.threshold.findings import Findings
from streamthresh.threshold.reading import Reading
from streamthresh.updates import Reason

DEFAULT_MAX_ERROR = 0.3

# The chance of a harmful threshold that `ok` may carry. It depends on the alternative: the old threshold is
# as good as ever when only the mix has moved, and no safe place when the classes have.
_BEARABLE = {Change.MIX: 0.07, Change.NOTHING: 0.20, Change.CLASSES: 0.35}
_BEARABLE_ONE_CLASS = 0.09  # lower, since a cut through one class is wrong by tens of points
_STRANGERS_DISCOUNT = 0.25  # on the chance of one class, where strangers show what a non-match is
_HYSTERESIS = 0.03  # stops a flicker between `ok` and `holding`

# What a move must gain in expected error: a little, more when the reading is risky, more to leave an anchor.
_GAIN, _GAIN_PER_RISK, _GAIN_OVER_ANCHOR = 0.001, 0.03, 0.005


class Memory(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `auto` carries from one refit to the next. This is part of the stored state."""

    ok: bool = False
    baseline: Baseline | None = None  # the window that last supported a threshold
    # How much worse than the best cut the anchor looked while it was known to be right, and on how many
    # pairs. The count becomes None once the first window has stopped growing.
    anchor_excess: float = 0.0
    anchor_pairs: int | None = 0


def decide(
    reading: Reading, current: float | None, anchor: float | None, memory: Memory, options: Options
) -> tuple[Findings, Memory]:
    cost = reading.cost(options.objective)
    if anchor is not None:
        memory = _calibrated(memory, reading, cost, anchor)
    baseline = memory.baseline
    change = baseline.compare(reading) if baseline else Change.NOTHING
    risk, reason = _risk(reading, change, memory.ok, options.max_error or DEFAULT_MAX_ERROR)
    changed = change is Change.CLASSES
    if reason is not None:
        rates = reading.rates if reason is Reason.POOR_SEPARATION else None
        findings = Findings(reason=reason, mixture=reading.mixture, rates=rates, changed=changed)
        return findings, msgspec.structs.replace(memory, ok=False)

    gain = _GAIN + _GAIN_PER_RISK * risk
    if current == anchor:
        gain += _GAIN_OVER_ANCHOR + memory.anchor_excess
    stays = current is not None and reading.at(current, cost) - cost.min() <= gain
    threshold = current if stays and current is not None else reading.cheapest(cost)

    if baseline is None or change is not Change.NOTHING or reading.binned.size > baseline.pairs:
        baseline = Baseline.of(reading)
    findings = Findings(threshold, None, reading.mixture, reading.interval(threshold, cost), reading.rates)
    return findings, msgspec.structs.replace(memory, ok=True, baseline=baseline)


def _risk(reading: Reading, change: Change, was_ok: bool, max_error: float) -> tuple[float, Reason | None]:
    """The chance that the window's best cut is harmful, and the reason to hold, if there is one."""
    split = reading.split
    one_class = split.one_class * (_STRANGERS_DISCOUNT if reading.strangers_below is not None else 1)
    error = float(split.error.min())
    risk = one_class + (1 - one_class) * reading.at(reading.cheapest(split.error), split.harm)
    slack = _HYSTERESIS if was_ok and change is Change.NOTHING else 0
    too_risky = risk > _BEARABLE[change] + slack
    if change is Change.CLASSES:
        # Two classes that have become one hump are a collapse, not a quiet night.
        error += one_class * (0.5 - error)
    else:
        too_risky |= one_class > _BEARABLE_ONE_CLASS + slack
    if too_risky and change is Change.MIX:
        return risk, Reason.MIX_SHIFT
    if error > max_error:
        return risk, Reason.POOR_SEPARATION
    if too_risky:
        return risk, Reason.ONE_CLASS if one_class > risk / 2 else Reason.AMBIGUOUS
    return risk, None


def _calibrated(memory: Memory, reading: Reading, cost: np.ndarray, anchor: float) -> Memory:
    """While the anchor is right, whatever speaks against it is the splitter's error on this stream."""
    if memory.anchor_pairs is None:
        return memory
    if reading.binned.size <= memory.anchor_pairs:
        return msgspec.structs.replace(memory, anchor_pairs=None)
    excess = reading.at(anchor, cost) - float(cost.min())
    return msgspec.structs.replace(memory, anchor_excess=excess, anchor_pairs=reading.binned.size)
