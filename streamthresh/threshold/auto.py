"""The default method: whether a window supports a threshold, and whether that is worth a move.

`reading.py` says what one window shows. This file weighs that against what the stream has shown before.
"""

import msgspec

from streamthresh.options import Options
from streamthresh.threshold.baseline import Baseline, Change
from streamthresh.threshold.findings import Findings
from streamthresh.threshold.reading import Reading
from streamthresh.updates import Reason

DEFAULT_MAX_ERROR = 0.35

# The chance of a harmful threshold that `ok` may carry. It depends on the alternative: the old threshold is
# as good as ever when only the mix has moved, and no safe place when the classes have.
_BEARABLE = {Change.MIX: 0.07, Change.NOTHING: 0.20, Change.CLASSES: 0.35}
_BEARABLE_ONE_CLASS = 0.11  # lower, since a cut through one class is wrong by tens of points
_STRANGERS_DISCOUNT = 0.25  # on the chance of one class, where strangers show what a non-match is
_HYSTERESIS = 0.03  # stops a flicker between `ok` and `holding`
_PROBABLY_TWO_CLASSES = 0.3  # below this chance of one class, even a held window serves as a baseline
_EVEN_SHARE = 0.4  # of the rarer class
_PHANTOM_MATCHES = 0.15  # of the window: seen by the splitter, and not by the baseline

# What a move must gain in expected error: a little, more when the reading is risky, more to leave an anchor.
_GAIN, _GAIN_PER_RISK, _GAIN_OVER_ANCHOR = 0.001, 0.03, 0.01


class Memory(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `auto` carries from one refit to the next. This is part of the stored state."""

    ok: bool = False
    baseline: Baseline | None = None  # the last window that showed both classes
    # How much worse than the best cut the anchor looked while it was known to be right, and on how many
    # pairs. The count becomes None once the first window has stopped growing.
    anchor_excess: float = 0.0
    anchor_pairs: int | None = 0


def decide(
    reading: Reading,
    current: float | None,
    anchor: float | None,
    memory: Memory,
    maturity: float,
    options: Options,
) -> tuple[Findings, Memory]:
    """`maturity` is below 1 while the window is young, and so waiting is cheaper than a risk."""
    cost = reading.cost(options.objective)
    best = reading.cheapest(cost)
    if anchor is not None:
        memory = _calibrated(memory, reading, anchor, reading.at(anchor, cost) - reading.at(best, cost))
    baseline = memory.baseline
    change, share = baseline.compare(reading) if baseline else (Change.NOTHING, 0.0)
    if change is Change.MIX and min(share, 1 - share) > _EVEN_SHARE:
        baseline, change = None, Change.NOTHING  # an even mix shows the classes as well as any
    risk, reason = _risk(reading, change, memory.ok, maturity, options.max_error or DEFAULT_MAX_ERROR)
    if baseline and change is Change.MIX and current is not None and best > current:
        # Strangers alone can make two humps. To take one of them for matches would let it in.
        phantom = baseline.risk < risk and reading.split.share - share > _PHANTOM_MATCHES
        reason = Reason.MIX_SHIFT if phantom else reason

    if _supersedes(reading, baseline, change, ok=reason is None):
        memory = msgspec.structs.replace(memory, baseline=Baseline.of(reading, reading.split.share, risk))
    memory = msgspec.structs.replace(memory, ok=reason is None)
    if reason is not None:
        rates = reading.rates if reason is Reason.POOR_SEPARATION else None
        changed = change is Change.CLASSES
        return Findings(reason=reason, mixture=reading.mixture, rates=rates, changed=changed), memory

    gain = _GAIN + _GAIN_PER_RISK * risk
    if current == anchor:
        gain += _GAIN_OVER_ANCHOR + memory.anchor_excess
    if current is not None and reading.at(current, cost) - reading.at(best, cost) <= gain:
        best = current
    return Findings(best, None, reading.mixture, reading.interval(best, cost), reading.rates), memory


def _risk(
    reading: Reading, change: Change, was_ok: bool, maturity: float, max_error: float
) -> tuple[float, Reason | None]:
    """The chance that the window's best cut is harmful, and the reason to hold, if there is one."""
    split = reading.split
    one_class = split.one_class * (_STRANGERS_DISCOUNT if reading.has_strangers else 1)
    error = float(split.error.min())
    risk = one_class + (1 - one_class) * reading.at(reading.cheapest(split.error), split.harm)
    slack = _HYSTERESIS if was_ok and change is Change.NOTHING else 0
    too_risky = risk > maturity * (_BEARABLE[change] + slack)
    if change is Change.CLASSES:
        # Two classes that have become one hump are a collapse, not a quiet night.
        error += one_class * (0.5 - error)
    else:
        too_risky |= one_class > maturity * (_BEARABLE_ONE_CLASS + slack)
    if too_risky and change is Change.MIX:
        return risk, Reason.MIX_SHIFT
    if too_risky and one_class > _BEARABLE_ONE_CLASS and change is Change.NOTHING:
        return risk, Reason.ONE_CLASS
    if error > max_error:
        return risk, Reason.POOR_SEPARATION
    return risk, Reason.AMBIGUOUS if too_risky else None


def _supersedes(reading: Reading, baseline: Baseline | None, change: Change, ok: bool) -> bool:
    """A baseline stays while the traffic does, so that a slow drift adds up against it."""
    if change is not Change.NOTHING:
        return ok
    fuller = baseline is None or len(reading.sample) > baseline.pairs
    return fuller and (ok or reading.split.one_class < _PROBABLY_TWO_CLASSES)


def _calibrated(memory: Memory, reading: Reading, anchor: float, excess: float) -> Memory:
    """While the anchor is right, it splits the window, and what speaks against it is the splitter's error."""
    if memory.anchor_pairs is None:
        return memory
    if reading.binned.size <= memory.anchor_pairs:
        return msgspec.structs.replace(memory, anchor_pairs=None)
    baseline = Baseline.of(reading, share=reading.at(anchor, reading.binned.below), risk=0)
    return Memory(memory.ok, baseline, excess, reading.binned.size)
