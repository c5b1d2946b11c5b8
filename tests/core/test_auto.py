import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from scipy.stats import norm

from benchmarks.train_auto.__main__ import main as train_auto
from streamthresh import fit_threshold
from streamthresh.threshold import splitter
from tests.core.traffic import embeddings, feed, humps, lengths, pipeline, replay


def false_match_rate(threshold, **kind):
    return np.mean(lengths(embeddings(100_000, share=0, seed=7, **kind)[0]) < threshold)


def test_estimates_and_interval_are_near_the_truth():
    update = fit_threshold(humps(8000, share=0.3, low=(0.4, 0.15), high=(1.0, 0.15)))
    assert update.interval[0] < 0.7 < update.interval[1] < update.interval[0] + 0.2
    assert update.estimated.match_share == pytest.approx(0.3, abs=0.03)
    assert update.estimated.fmr == pytest.approx(norm.cdf(update.threshold, 1.0, 0.15), abs=0.02)
    assert update.estimated.fnmr == pytest.approx(norm.sf(update.threshold, 0.4, 0.15), abs=0.03)
    assert [round(component.mean, 1) for component in update.components] == [0.4, 1.0]


def test_accuracy_leans_towards_the_common_class_and_balanced_does_not():
    distances = humps(8000, share=0.1, low=(0.4, 0.15), high=(1.0, 0.15))
    assert fit_threshold(distances).threshold == pytest.approx(0.7, abs=0.05)
    assert fit_threshold(distances, objective="accuracy").threshold == pytest.approx(0.618, abs=0.04)


@pytest.mark.parametrize("shape", ["standard_normal", "standard_gamma", "logistic"])
def test_one_class_seldom_gives_a_threshold(shape):
    """A few streams in a hundred have a chance lump that passes for a class."""
    draw = getattr(np.random.default_rng(0), shape)
    streams = draw(8, size=(40, 4000)) if shape == "standard_gamma" else draw(size=(40, 4000))
    last = [replay(distances)[-1] for distances in streams]
    assert sum(update.threshold is not None for update in last) <= 3
    assert sum(update.reason == "one_class" for update in last) >= 25


@pytest.mark.parametrize("codes", [[0.0], [-1.0], [0.6], [999_999.0], [-1.0, -2.0]], ids=str)
def test_failure_codes_are_ignored(codes):
    distances = humps(5000)
    spoilt = np.where(np.arange(5000) % 19 == 0, np.resize(codes, 5000), distances)
    assert fit_threshold(spoilt).threshold == pytest.approx(fit_threshold(distances).threshold, abs=0.02)


@pytest.mark.parametrize("share", [0, 1])
def test_a_quiet_night_is_a_harmless_hold(share):
    updates = replay(np.concatenate([humps(6000), humps(12_000, share, seed=1)]))
    assert {update.threshold for update in updates[11:]} == {updates[11].threshold}
    assert (updates[-1].reason, updates[-1].stale) == ("mix_shift", False)


def test_a_stream_that_starts_with_one_class_gets_a_threshold_once_both_come():
    updates = replay(np.concatenate([humps(6000, share=1), humps(1500, seed=1)]))
    assert (updates[11].threshold, updates[-1].status, updates[-1].stale) == (None, "ok", False)


def test_strangers_with_two_humps_of_their_own_do_not_loosen_the_threshold():
    def strangers(count, seed):
        return humps(count, 0.6, seed, low=(1.0, 0.05), high=(1.4, 0.05))

    day = np.where(np.arange(6000) % 2, humps(6000, share=1), strangers(6000, 1))
    updates = replay(np.concatenate([day, strangers(6000, 2)]), anchor=0.7)
    assert fit_threshold(strangers(6000, 2)).threshold > 1.1
    assert (updates[-1].reason, updates[-1].threshold) == ("mix_shift", 0.7)


def test_a_collapse_is_a_stale_hold():
    collapsed = humps(6000, seed=1, low=(0.05, 0.01), high=(0.051, 0.01))
    update = replay(np.concatenate([humps(6000), collapsed]))[-1]
    assert (update.status, update.reason, update.stale) == ("holding", "poor_separation", True)
    assert fit_threshold(np.zeros(1000)).reason == "poor_separation"


def test_the_ceiling_on_error_is_the_users():
    distances = humps(8000, share=0.5, low=(0.55, 0.15), high=(1.0, 0.15))
    assert fit_threshold(distances).status == "ok"
    assert fit_threshold(distances, max_error=0.03).reason == "poor_separation"


def test_a_steady_stream_gets_a_calm_threshold():
    updates = replay(humps(40_000, low=(0.5, 0.12)))
    thresholds = [update.threshold for update in updates]
    assert np.count_nonzero(np.diff(thresholds)) < len(updates) / 8
    assert np.ptp(thresholds) < 0.04
    assert len(set(thresholds[8:])) <= 3


def test_an_anchor_is_kept_until_it_is_stale():
    updates = replay(np.concatenate([humps(9000), 1.03 * humps(9000, seed=1), 2 * humps(1500)]), anchor=0.52)
    assert {update.threshold for update in updates if update.pairs_seen <= 18_000} == {0.52}
    assert 1.0 < updates[-1].threshold < 1.4


def test_references_serve_a_gate_that_sees_only_matches():
    gate = humps(4000, share=1, low=(0.5, 0.15))
    assert fit_threshold(gate).status == "holding"
    assert fit_threshold(gate, references=humps(500, share=0)).threshold == pytest.approx(0.75, abs=0.05)


def test_cross_pairs_serve_it_too_unless_they_are_turned_off():
    pairs, _, _ = embeddings(4000, share=1, noise=0.7)
    assert false_match_rate(fit_threshold(pairs).threshold, noise=0.7) == pytest.approx(0.07, abs=0.04)
    assert fit_threshold(pairs, cross_pairs=False).status == "holding"


def test_embeddings_of_strangers_alone_give_no_threshold():
    updates = feed(pipeline(), embeddings=embeddings(10_000, share=0)[0])
    assert {(update.status, update.threshold) for update in updates} == {("holding", None)}


@pytest.mark.parametrize("rate", [0.01, 0.001])
def test_a_false_match_rate_is_met(rate):
    pairs, _, subjects = embeddings(8000, share=1, noise=0.7)
    update = feed(pipeline(objective=f"fmr:{rate}"), embeddings=pairs, subject=subjects)[-1]
    assert update.status == "ok"
    assert rate / 1.5 < false_match_rate(update.threshold, noise=0.7) < rate * 1.5


def test_a_tail_that_is_unknown_is_not_guessed():
    distances, strangers = humps(8000), humps(30_000, share=0, seed=1)
    assert fit_threshold(distances, objective="fmr:0.001").reason == "tail_unknown"
    assert (
        fit_threshold(distances, references=strangers[:5000], objective="fmr:0.001").reason == "tail_unknown"
    )
    update = fit_threshold(distances, references=strangers, objective="fmr:0.001")
    assert update.threshold == pytest.approx(norm.ppf(0.001, 1.0, 0.15), abs=0.02)


def test_few_identities_hide_the_tail_until_subjects_are_named():
    pairs, _, subjects = embeddings(4000, share=1, identities=12)
    assert feed(pipeline(objective="fmr:0.01"), embeddings=pairs)[-1].reason == "tail_unknown"
    update = feed(pipeline(objective="fmr:0.01"), embeddings=pairs, subject=subjects)[-1]
    assert 0.005 < false_match_rate(update.threshold, identities=12) < 0.02


@pytest.mark.slow
def test_the_training_command_makes_weights_of_the_shipped_shapes(tmp_path):
    result = CliRunner().invoke(
        train_auto, ["--examples=100", "--rounds=2", "--steps=30", f"--out={tmp_path / 'weights'}"]
    )
    assert result.exit_code == 0, result.output
    made = safetensors.numpy.load_file(tmp_path / "weights")
    assert {name: a.shape for name, a in made.items()} == {
        n: a.shape for n, a in splitter.shipped_weights().items()
    }
    assert all(np.isfinite(array).all() for array in made.values())
