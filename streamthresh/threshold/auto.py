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

# The chance of a harmful threshold that `ok` may carry. The gap between the first two stops a flicker. After
# the classes moved, the old threshold is no safe place either.
_BEARABLE, _BEARABLE_WHILE_OK, _BEARABLE_AFTER_CHANGE = 0.11, 0.14, 0.25
_STRANGERS_DISCOUNT = 0.4  # on the chance of one class

# What a move must gain in expected error: a little, more when the reading is risky, more to leave an anchor,
# and most when nothing but the mix has changed.
_GAIN, _GAIN_PER_RISK, _GAIN_OVER_ANCHOR, _GAIN_UNDER_MIX = 0.001, 0.03, 0.005, 0.02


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

    # Balanced error does not depend on the mix, so the clearer of the two windows is the one to believe.
    only_mix = (
        baseline is not None
        and change is Change.MIX
        and risk > baseline.risk
        and options.objective == "balanced"
        and not reading.has_strangers
    )
    gain = _GAIN + _GAIN_PER_RISK * risk + _GAIN_UNDER_MIX * only_mix
    if current == anchor:
        gain += _GAIN_OVER_ANCHOR + memory.anchor_excess
    stays = current is not None and reading.at(current, cost) - cost.min() <= gain
    threshold = current if stays and current is not None else reading.cheapest(cost)

    outdated = baseline is None or change is not Change.NOTHING or reading.binned.size > baseline.pairs
    if outdated and not (stays and only_mix):
        baseline = Baseline.of(reading, risk)
    findings = Findings(threshold, None, reading.mixture, reading.interval(threshold, cost), reading.rates)
    return findings, msgspec.structs.replace(memory, ok=True, baseline=baseline)


def _risk(reading: Reading, change: Change, was_ok: bool, max_error: float) -> tuple[float, Reason | None]:
    """The chance that the window's best cut is harmful, and the reason to hold, if there is one."""
    split = reading.split
    one_class = split.one_class * (_STRANGERS_DISCOUNT if reading.has_strangers else 1)
    error = float(split.error.min())
    risk = one_class + (1 - one_class) * reading.at(reading.cheapest(split.error), split.harm)
    bearable = _BEARABLE_WHILE_OK if was_ok else _BEARABLE
    if change is Change.CLASSES:
        # Two classes that have become one hump are a collapse, not a quiet night.
        bearable, error = _BEARABLE_AFTER_CHANGE, error + one_class * (0.5 - error)
    if risk > bearable and change is Change.MIX:
        return risk, Reason.MIX_SHIFT
    if error > max_error:
        return risk, Reason.POOR_SEPARATION
    if risk > bearable:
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
