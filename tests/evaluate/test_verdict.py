"""The headline must be true of the figures beneath it."""

import numpy as np
import pytest

from streamthresh.evaluate.evaluation import Evaluation
from streamthresh.events import from_fields
from streamthresh.options import Options, Settings
from tests.files.support import labelled_distances

STEADY, SAME = labelled_distances(3000)
BEST, POOR = 0.65, 0.4


def evaluate(streams, *overrides, mode="replay", fixed=None, **options):
    """`streams` gives each key's distances and labels."""
    judge = Evaluation(Settings.from_tables(Options(**options), overrides), fixed=fixed, mode=mode)
    for key, (distances, same) in streams.items():
        judge.add(from_fields({"key": key, "distance": distances, "same": same}))
    return judge.finish().figures


def headline(figures):
    return figures.answer.splitlines()[0]


def pinned(key, threshold):
    """The stream starts with no threshold, and moves to this one."""
    return {"key": key, "min_threshold": threshold, "max_threshold": threshold}


def test_the_verdict_is_against_the_threshold_in_use_today():
    streams = {"gate": (STEADY, SAME)}
    assert headline(evaluate(streams)).startswith("Adapting made no clear difference")
    today = evaluate(streams, fixed={"fixed:0.4": POOR, "margin": 1})
    assert today.baseline == "fixed:0.4"
    assert headline(today).startswith("Adapting helped")
    assert headline(today).endswith(
        f"against {today.rules['fixed:0.4'].balanced_error:.1%} at the fixed 0.4."
    )
    assert evaluate(streams, fixed={"fixed:0.4": POOR}, anchor=BEST).baseline == "anchor"


def test_each_stream_has_its_own_baseline():
    figures = evaluate({"a": (STEADY, SAME), "b": (STEADY, SAME)}, {"key": "a", "anchor": BEST})
    anchored, other = figures.streams
    assert (figures.baseline, anchored.baseline, other.baseline) == ("frozen", "anchor", "eer")
    both = anchored.rules["anchor"].false_matches + other.rules["eer"].false_matches
    assert figures.rules["frozen"].false_matches == both


def test_a_threshold_that_never_moved_gets_no_credit():
    # The first labelled pairs mislead, so that any sensible threshold beats the frozen one.
    streams = {key: (np.concatenate([STEADY[:1000] - 0.3, STEADY[1000:]]), SAME) for key in "abc"}
    still = {"initial_threshold": BEST, "refit_every": 500, "min_pairs": 5000}
    figures = evaluate(streams, **still)
    assert figures.rules["auto"].balanced_error < figures.rules["eer"].balanced_error - 0.1
    assert headline(figures) == "Nothing adapted: no threshold ever moved."

    one_moves = evaluate(streams | {"d": (STEADY, SAME)}, {"key": "d", "min_pairs": 200}, **still)
    assert headline(one_moves).startswith("Adapting made no clear difference")
    assert "helped 0 and hurt 0. In 3 of them, the threshold never moved." in one_moves.answer


@pytest.mark.parametrize(
    ("thresholds", "verdict"),
    [
        ([BEST, BEST, 0.52], "Adapting helped: "),
        ([POOR, POOR, BEST], "Adapting hurt: "),
        ([BEST, 0.52, 0.52], "Adapting had mixed results: it helped 1 stream and hurt 2."),
        ([BEST, BEST, 0.1], "Adapting had mixed results: it helped 2 streams and hurt 1."),
    ],
)
def test_the_headline_agrees_with_the_counts(thresholds, verdict):
    # Today's threshold errs by about 3%. At 0.52 that is 6%, and at the best under 1%.
    large = labelled_distances(12_000)
    streams = {str(n): large if t == BEST else (STEADY, SAME) for n, t in enumerate(thresholds)}
    overrides = [pinned(str(n), threshold) for n, threshold in enumerate(thresholds)]
    figures = evaluate(streams, *overrides, fixed={"fixed:0.56": 0.56}, refit_every=1000)
    assert headline(figures).startswith(verdict)


def test_the_headline_agrees_with_the_errors_that_it_quotes():
    stuck = {"key": "stuck", "initial_threshold": 0.1, "min_pairs": 5000}
    streams = dict.fromkeys(["stuck", "moving"], (STEADY, SAME))
    figures = evaluate(streams, stuck, fixed={"fixed:0.5": 0.5})
    assert figures.rules["auto"].balanced_error > figures.rules["fixed:0.5"].balanced_error
    assert headline(figures).startswith("Adapting had mixed results")


@pytest.mark.parametrize("mode", ["replay", "fit"])
def test_a_missed_rate_is_the_headline(mode):
    streams = {"gate": (STEADY, SAME)}
    loose = evaluate(streams, mode=mode, objective="fmr:0.01", initial_threshold=0.85)
    assert (
        headline(loose)
        == f"The aim of 1.00% false matches was missed: there were {loose.rules['auto'].fmr:.1%}."
    )
    assert "missed" not in evaluate(streams, mode=mode, objective="fmr:0.01", initial_threshold=0.6).answer


def test_within_the_rate_the_rule_that_accepts_more_matches_wins():
    judge = Evaluation(Settings(Options(objective="fmr:0.05")), fixed={"fixed:0.45": 0.45})
    judge.add(from_fields({"distance": STEADY[~SAME], "reference": True}))
    judge.add(from_fields({"distance": STEADY, "same": SAME}))
    assert headline(judge.finish().figures).startswith("Adapting helped")


def test_hindsight_is_named_for_what_it_is():
    gate = SAME | (np.arange(3000) % 30 == 0)
    figures = evaluate({"gate": (STEADY[gate], SAME[gate])}, anchor=BEST)
    assert figures.streams[0].best_periods == 1
    assert "the best single threshold" in figures.answer
    assert "the best threshold of each period" in evaluate({"busy": (STEADY, SAME)}).answer


def test_a_review_is_no_pair():
    judge = Evaluation(Settings())
    judge.add(from_fields({"distance": STEADY[:100], "same": SAME[:100]}))
    judge.add(from_fields({"review": {"distance": 0.5, "same": True}}))
    figures = judge.finish().figures
    assert (figures.pairs, figures.reviews) == (100, 1)
