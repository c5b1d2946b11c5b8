"""How far each model's embeddings are from those of its makers' own code."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.encoders import samples
from streamthresh.encoder import load_encoder
from streamthresh.threshold.metrics import distances

STORED_NUMBERS = 12


def embed_samples(name: str, **options: str) -> np.ndarray:
    encoder = load_encoder(f"hf://{name}", **options)
    items = samples.TEXTS if name in samples.TEXT_MODELS else samples.images()
    return encoder.submit([encoder.read([items, items])])()[0]


def table(work: Path, device: str) -> Iterator[str]:
    yield "| model | largest error | largest change of a cosine distance | the same in bfloat16 |"
    yield "|---|--:|--:|--:|"
    for name, theirs in np.load(work / "makers.npz").items():
        ours = [embed_samples(name, device=device, precision=each) for each in ("float32", "bfloat16")]
        error = np.max(np.linalg.norm(ours[0] - theirs, axis=1) / np.linalg.norm(theirs, axis=1))
        changes = [np.abs(_cosines(each) - _cosines(theirs)).max() for each in ours]
        yield f"| {name} | {' | '.join(f'{figure:.0e}' for figure in (error, *changes))} |"


def stored_vectors(work: Path) -> str:
    """The start of each of the makers' embeddings, as the tests keep it in tests/encoder/makers.json."""
    lines = [
        f"{json.dumps(name)}: {json.dumps(theirs[:, :STORED_NUMBERS].astype(float).round(6).tolist())}"
        for name, theirs in np.load(work / "makers.npz").items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def _cosines(embeddings: np.ndarray) -> np.ndarray:
    return distances(embeddings[:, None], embeddings[None], "cosine")
