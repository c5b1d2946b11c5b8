import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.paper import __main__ as paper
from benchmarks.paper import encoders
from benchmarks.paper.thresholds import judge
from streamthresh.encoder.recipe import Recipe


def test_a_pair_that_meets_no_threshold_is_no_match():
    scores, same = np.array([1.0, 1.0, 1.0, 3.0]), np.array([True, True, True, False])
    assert judge(scores, same, np.array([np.nan, 2, 2, 3])) == pytest.approx((75, 100 / 6, 25))


def test_the_paper_command_fills_a_page_and_trains_only_once(tmp_path, monkeypatch):
    labels = np.arange(400) % 4
    items = np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.1, (400, 4))
    arrays = {"x_train": items[:200], "y_train": labels[:200], "x_test": items[200:], "y_test": labels[200:]}
    np.savez(tmp_path / "lfw.npz", **arrays, pairs_test=[[0, 4, 1], [0, 1, 0]])
    page = tmp_path / "page.md"
    page.write_text(f"before\n{paper.BEGIN}stale\n{paper.END}after\n")
    monkeypatch.setattr(encoders, "RECIPES", {"lfw": Recipe(steps=50, width=2)})
    monkeypatch.setattr(encoders, "REPEATS", 1)
    monkeypatch.setattr(encoders, "OTHER_VARIANTS", [])
    command = [str(tmp_path), "--work", str(tmp_path / "work"), "--page", str(page)]

    tables = CliRunner().invoke(paper.main, command, catch_exceptions=False).stdout
    assert "| lfw | 100.0 | 82% |" in tables
    assert page.read_text(encoding="utf-8") == f"before\n{paper.BEGIN}\n{tables}{paper.END}after\n"
    monkeypatch.setattr(encoders, "train", lambda *_: pytest.fail("trained again"))
    assert CliRunner().invoke(paper.main, command, catch_exceptions=False).stdout == tables


def test_the_encoder_agrees_with_onnx_runtime():
    pytest.importorskip("onnxruntime", reason="needs the bench extra")
    from benchmarks.speed.encoder import contenders

    ours, theirs = contenders((18, 21, 3), 64)
    np.testing.assert_allclose(ours(), theirs(), atol=1e-4)
