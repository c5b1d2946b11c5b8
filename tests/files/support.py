"""Made-up scores, and the command line run in this process."""

import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from streamthresh.cli import main

VERSION_1 = Path(__file__).with_name("recording-v1.jsonl")


def run(*arguments, stdin=None, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def labelled_distances(count, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    same = rng.random(count) < 0.4
    return (np.where(same, rng.normal(0.4, 0.1, count), rng.normal(1.0, 0.15, count)) + shift).round(4), same


def write_table(path, scores, labels, header="distance,same"):
    path.write_text(
        header + "\n" + "".join(f"{s},{label}\n" for s, label in zip(scores, labels, strict=True))
    )
    return path


def write_events(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path
