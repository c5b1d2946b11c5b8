"""The figures in plain words: did adapting help, and by how much?"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from streamthresh.evaluate.figures import Errors, Figures, StreamFigures
from streamthresh.evaluate.summary import number, standing, tally_of_statuses
from streamthresh.files.text import counted
from streamthresh.options import Options

_BACKWARDS_AUC = 0.4
_BASELINES = {
    "eer": "the equal-error threshold frozen on the first labelled pairs",
    "tuned": "a threshold tuned on the first labelled pairs and then frozen",
    "anchor": "the unmoved anchor",
    "margin": "the training margin",
}


class Loss(NamedTuple):
    """The one figure by which an objective ranks rules. Lower is better."""

    name: str
    field: str

    def of(self, errors: Errors) -> float:
        value = float(getattr(errors, self.field))
        return 1 - value if self.field == "accuracy" else value


def loss_for(objective: str) -> Loss:
    losses = {
        "balanced": Loss("balanced error", "balanced_error"),
        "accuracy": Loss("error rate", "accuracy"),
    }
    return losses.get(objective, Loss("false-match rate", "fmr"))


def percent(rate: float | None) -> str:
    """
    >>> [percent(rate) for rate in (0.12345, 0.0123, 0.0000123, 0.99987, 0)]
    ['12.3%', '1.23%', '0.0012%', '99.99%', '0%']
    """
    if rate is None:
        return "unknown"
    if (rest := min(rate, 1 - rate)) < 1e-12:
        return f"{abs(rate):.0%}"
    if rate > 0.5:
        return f"{rate:.{max(1, -2 - math.floor(math.log10(rest)))}%}"
    return f"{rate:.{1 if rate >= 0.09995 else max(2, -1 - math.floor(math.log10(rate)))}%}"


def gain(figures: Figures, of: Figures | StreamFigures) -> float:
    """How much nearer its objective the method came than the baseline; 0 if chance could explain it."""
    assert figures.baseline is not None
    ours, theirs = of.rules[of.method], of.rules[figures.baseline]
    loss, target = loss_for(figures.objective), Options(objective=figures.objective).target_fmr or 0
    difference = abs(loss.of(theirs) - target) - abs(loss.of(ours) - target)
    variance = sum(_variance(errors, loss, of.matches, of.non_matches) for errors in (ours, theirs))
    return difference if abs(difference) > 2 * math.sqrt(variance) else 0.0


def _variance(errors: Errors, loss: Loss, matches: int, non_matches: int) -> float:
    fmr, fnmr = errors.fmr or 0, errors.fnmr or 0
    share = {"fmr": 0, "balanced_error": 0.5, "accuracy": matches / (matches + non_matches)}[loss.field]
    return (1 - share) ** 2 * fmr * (1 - fmr) / non_matches + share**2 * fnmr * (1 - fnmr) / matches


def comparable(figures: Figures) -> list[StreamFigures]:
    return [s for s in figures.streams if s.auc is not None and figures.baseline in s.rules]


def answer(figures: Figures) -> str:
    """A headline, a line break, and the sentences that back it."""
    if not figures.rules:
        headline, *rest = _without_labels(figures)
    elif (auc := _mean_auc(figures)) < _BACKWARDS_AUC:
        headline, *rest = (
            "The scores run the wrong way round, so these figures say little.",
            f"A match beats a non-match only {percent(auc)} of the time, where chance would give 50%.",
            "Swap --distance-column and --similarity-column, or check the labels.",
        )
    elif not any(map(_had_threshold, figures.streams)):
        # Accepting nothing has error rates too, but to rank them would mislead.
        headline, *rest = (
            "No threshold was found without the labels.",
            _last_word(figures),
            f"With the labels, the best threshold has {_result(figures, figures.rules['best_fixed'])}.",
            *_given_thresholds(figures, but=None),
        )
    elif figures.mode == "fit":
        headline, *rest = _of_a_fit(figures)
    else:
        headline, *rest = _of_a_replay(figures)
    return headline + "\n" + " ".join(rest)


def _mean_auc(figures: Figures) -> float:
    known = [(s.auc, s.judged) for s in figures.streams if s.auc is not None]
    return sum(auc * judged for auc, judged in known) / sum(judged for _, judged in known)


def _had_threshold(stream: StreamFigures) -> bool:
    if stream.undecided:
        return stream.undecided[stream.method] < stream.pairs - stream.judged_from
    return stream.latest is not None and stream.latest.threshold is not None


def _of_a_replay(figures: Figures) -> list[str]:
    loss, ours = loss_for(figures.objective), figures.rules[figures.method]
    judged = counted(figures.matches + figures.non_matches, "labelled pair")
    best = f"The best possible, with hindsight, was {_result(figures, figures.rules['best'])}."
    if figures.baseline is None:
        return [
            f"The {loss.name} was {percent(loss.of(ours))}, with too few labels to say if adapting helped.",
            f"That is over {judged}, warm-up included. {best}",
            "To compare with a frozen threshold, lower --calibration-pairs or give --fixed.",
        ]

    theirs, difference = figures.rules[figures.baseline], gain(figures, figures)
    verdict = "helped" if difference > 0 else "hurt" if difference < 0 else "made no clear difference"
    baseline = _describe(figures.baseline, theirs)
    target = Options(objective=figures.objective).target_fmr
    sentences = [
        f"Adapting {verdict}: {percent(loss.of(ours))} {loss.name}, "
        f"against {percent(loss.of(theirs))} if frozen."
    ]
    if target is None:
        points = 100 * (loss.of(theirs) - loss.of(ours))
        sentences.append(
            f"Over {judged}, {figures.method} saw no label and did {abs(points):.2f} points "
            f"{'better' if points >= 0 else 'worse'} than {baseline}."
        )
    else:
        sentences.append(
            f"The aim was {percent(target)}. Over {judged}, {figures.method} saw no label and had "
            f"{_result(figures, ours)}; {baseline} had {_result(figures, theirs)}."
        )
    sentences += [best, *_given_thresholds(figures, but=figures.baseline)]
    if len(streams := comparable(figures)) > 1:
        gains = [gain(figures, stream) for stream in streams]
        helped, hurt = sum(g > 0 for g in gains), sum(g < 0 for g in gains)
        sentences.append(f"Of {len(streams):,} streams, it clearly helped {helped:,} and hurt {hurt:,}.")
    if undecided := sum(s.undecided[s.method] for s in streams):
        sentences.append(f"{counted(undecided, 'pair')} came before any threshold and count as no match;")
        sentences.append("--anchor or --initial-threshold would cover them.")
    return sentences


def _of_a_fit(figures: Figures) -> list[str]:
    loss, ours = loss_for(figures.objective), figures.rules[figures.method]
    best = figures.rules["best_fixed"]
    missing = sum(not _had_threshold(stream) for stream in figures.streams)
    sentences = [
        f"Fitted without labels: {percent(loss.of(ours))} {loss.name}, "
        f"against {percent(loss.of(best))} at best.",
        _last_word(figures),
        f"On {counted(figures.matches + figures.non_matches, 'labelled pair')}, that gives",
        f"{percent(ours.fmr)} false matches and {percent(ours.fnmr)} false non-matches.",
        *_given_thresholds(figures, but=None),
    ]
    if missing:
        sentences.append(f"Streams with no threshold ({missing:,}) count as accepting no pair.")
    return sentences


def _without_labels(figures: Figures) -> list[str]:
    streams, last = figures.streams, figures.streams[0].latest
    found = sum(s.latest is not None and s.latest.status == "ok" for s in streams)
    if len(streams) > 1:
        headline = f"The data support a threshold in {found:,} of {len(streams):,} streams."
    elif last and found:
        headline = f"The data support a threshold: a match is {last.match_when} {number(last.threshold)}."
    else:
        headline = f"The data support no threshold{' at the end' * (figures.mode == 'replay')}."
    sentences = [headline] if len(streams) == found == 1 else [headline, _last_word(figures)]
    if len(streams) == 1 and last and last.estimated.fmr is not None and last.estimated.fnmr is not None:
        sentences.append(
            f"Its estimated errors are {percent(last.estimated.fmr)} false matches "
            f"and {percent(last.estimated.fnmr)} false non-matches."
        )
    if figures.mode == "replay" and figures.pairs:
        ok = sum(s.pairs_by_status.get("ok", 0) for s in streams) / figures.pairs
        drifts = counted(sum(s.drifts for s in streams), "time")
        sentences.append(f"Drift was flagged {drifts}, and {ok:.0%} of the pairs came under status ok.")
        if changed := sum(s.changed_verdicts or 0 for s in streams):
            share = percent(changed / figures.pairs)
            sentences.append(f"Keeping the first threshold would have changed {share} of the verdicts.")
    lacking = "no labels" if not any(s.labelled for s in streams) else "labels of one class only"
    question = "whether adapting helped" if figures.mode == "replay" else "the true error"
    sentences.append(f"With {lacking}, {question} cannot be measured; --label-column names their column.")
    return sentences


def _last_word(figures: Figures) -> str:
    if len(figures.streams) == 1:
        return (
            f"{'The fit' if figures.mode == 'fit' else 'At the end'}: {standing(figures.streams[0].latest)}."
        )
    return f"Streams by their last status: {tally_of_statuses(s.latest for s in figures.streams)}."


def _given_thresholds(figures: Figures, but: str | None) -> Iterator[str]:
    """How the user's own thresholds did."""
    for rule, errors in figures.rules.items():
        if rule != but and rule.startswith(("fixed:", "anchor", "margin")):
            yield f"{_describe(rule, errors).capitalize()} had {_result(figures, errors)}."


def _describe(rule: str, errors: Errors) -> str:
    return _BASELINES.get(rule, f"the fixed threshold {number(errors.threshold)}")


def _result(figures: Figures, errors: Errors) -> str:
    loss = loss_for(figures.objective)
    if loss.field == "fmr":
        return f"{percent(errors.fmr)} false matches with {percent(errors.fnmr)} false non-matches"
    return f"{percent(loss.of(errors))} {loss.name}"
