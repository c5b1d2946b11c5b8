"""Turns one stream's ledger into its figures. What needs hindsight is worked out here, on the sample."""

from collections.abc import Mapping

import numpy as np

from streamthresh.evaluate.figures import Errors, Mode, OverTime, Series, StreamFigures
from streamthresh.evaluate.ledger import Ledger, Tally, best_threshold, roc_of
from streamthresh.evaluate.roc import separation
from streamthresh.evaluate.sample import METHODS, Pairs
from streamthresh.files.labels import MATCH, NON_MATCH, UNLABELLED
from streamthresh.updates import StreamId

_MAX_PERIODS = 40
_PLOTTED_PERIOD = 500
# In shorter periods the best cut would mostly fit noise.
_HINDSIGHT_PERIOD = 1000
_HINDSIGHT_OF_A_CLASS = 200


def score_stream(stream: StreamId, ledger: Ledger, mode: Mode) -> StreamFigures:
    pairs = ledger.sample.pairs()
    labelled = pairs[pairs["label"] != UNLABELLED]
    start, thresholds, tally = _whole_file(ledger, labelled) if mode == "fit" else _in_force(ledger)
    rules = {rule: _errors(tally, rule, thresholds, ledger.sign) for rule in tally.false_matches}

    judged = labelled[labelled["position"] >= start]
    scores = [judged["score"][judged["label"] == label] for label in (MATCH, NON_MATCH)]
    has_both = all(map(len, scores))
    if has_both:
        rules |= _hindsight(ledger, judged, mode)
    history = ledger.histories[ledger.options.method]
    over_time = _over_time(ledger, labelled, thresholds) if mode == "replay" and len(labelled) else None
    return StreamFigures(
        key=stream.key,
        model=stream.model,
        method=ledger.options.method,
        pairs=ledger.pairs,
        labelled=ledger.pairs - ledger.sample.seen[UNLABELLED],
        updates=history.updates,
        drifts=history.drifts,
        first_drifts=history.first_drifts,
        pairs_by_status=dict(+history.pairs_by_status(ledger.pairs)) if mode == "replay" else {},
        latest=history.latest,
        changed_verdicts=_changed_verdicts(ledger, pairs) if mode == "replay" else None,
        judged_from=start,
        matches=round(tally.matches),
        non_matches=round(tally.non_matches),
        undecided={m: max(ledger.undecided[m] - start, 0) for m in METHODS if mode == "replay"},
        rules=rules if len(labelled) else {},
        auc=separation(*scores) if has_both else None,
        exact=ledger.sample.is_whole,
        over_time=over_time,
    )


def _changed_verdicts(ledger: Ledger, pairs: Pairs) -> int | None:
    method, first, start = ledger.options.method, ledger.options.fallback, 0
    if first is None and (update := ledger.histories[method].first_with_threshold):
        first, start = update.threshold, update.pairs_seen
    if first is None:
        return None
    changed = (pairs["position"] >= start) & (pairs[method] != (pairs["score"] < ledger.sign * first))
    return round(float(ledger.sample.weights(pairs)[changed].sum()))


def _in_force(ledger: Ledger) -> tuple[int, dict[str, float], Tally]:
    """Frozen thresholds may not be judged on the pairs that set them, so then no rule is."""
    later = ledger.since_calibration
    if ledger.calibrated_at is not None and later.matches and later.non_matches:
        return ledger.calibrated_at, ledger.fixed | ledger.frozen, later
    return 0, ledger.fixed, ledger.overall


def _whole_file(ledger: Ledger, labelled: Pairs) -> tuple[int, dict[str, float], Tally]:
    """A fit's one threshold judges all the pairs, and the labelled thresholds may use all the labels."""
    thresholds: dict[str, float] = {}
    for method, history in ledger.histories.items():
        if history.latest and history.latest.threshold is not None:
            thresholds[method] = ledger.sign * history.latest.threshold
    thresholds |= ledger.fixed
    if len(np.unique(labelled["label"])) == 2:
        roc = roc_of(labelled)
        thresholds |= {"eer": roc.equal_error(), "fpr95": roc.fpr95()}
    tally = Tally()
    tally.add(labelled, ledger.verdicts(labelled, thresholds), ledger.sample.weights(labelled))
    return 0, thresholds, tally


def _hindsight(ledger: Ledger, judged: Pairs, mode: Mode) -> dict[str, Errors]:
    """The best single threshold for the judged pairs, and the best one for each period of them."""
    weights, is_match = ledger.sample.weights(judged), judged["label"] == MATCH
    counts = int(is_match.sum()), int((~is_match).sum())
    if ledger.options.objective == "accuracy":
        costs = weights[is_match][0], weights[~is_match][0]
    else:
        costs = 1 / counts[0], 1 / counts[1]

    def cut(pairs: Pairs) -> float:
        return best_threshold(roc_of(pairs), ledger.options, *costs)

    thresholds = {"best_fixed": cut(judged)}
    verdicts = {"best_fixed": judged["score"] < thresholds["best_fixed"]}
    if mode == "replay":
        periods = min(_MAX_PERIODS, len(judged) // _HINDSIGHT_PERIOD, min(counts) // _HINDSIGHT_OF_A_CLASS)
        if (rate := ledger.options.target_fmr) is not None:
            periods = min(periods, int(counts[1] * rate / 10))
        parts = np.array_split(judged, max(periods, 1))
        verdicts["best"] = np.concatenate([part["score"] < cut(part) for part in parts])
    tally = Tally()
    tally.add(judged, verdicts, weights)
    return {rule: _errors(tally, rule, thresholds, ledger.sign) for rule in verdicts}


def _over_time(ledger: Ledger, labelled: Pairs, thresholds: Mapping[str, float]) -> OverTime:
    periods = min(max(len(labelled) // _PLOTTED_PERIOD, 1), _MAX_PERIODS)
    edges = np.linspace(0, ledger.pairs, periods + 1).round().astype(int)
    rules = {rule: Series([], [], []) for rule in (*METHODS, *thresholds)}
    for part in np.split(labelled, np.searchsorted(labelled["position"], edges[1:-1])):
        tally = Tally()
        tally.add(part, ledger.verdicts(part, thresholds), ledger.sample.weights(part))
        for rule, series in rules.items():
            errors = _errors(tally, rule, thresholds, ledger.sign)
            for name in Series.__struct_fields__:
                rate = getattr(errors, name)
                getattr(series, name).append(rate and round(rate, 6))
    return OverTime(edges.tolist(), rules)


def _errors(tally: Tally, rule: str, thresholds: Mapping[str, float], sign: float) -> Errors:
    false_matches, false_non_matches = tally.false_matches[rule], tally.false_non_matches[rule]
    fmr = false_matches / tally.non_matches if tally.non_matches else None
    fnmr = false_non_matches / tally.matches if tally.matches else None
    judged = tally.matches + tally.non_matches
    return Errors(
        threshold=sign * thresholds[rule] if rule in thresholds else None,
        false_matches=round(false_matches),
        false_non_matches=round(false_non_matches),
        fmr=fmr,
        fnmr=fnmr,
        balanced_error=None if fmr is None or fnmr is None else (fmr + fnmr) / 2,
        accuracy=1 - (false_matches + false_non_matches) / judged if judged else None,
    )
