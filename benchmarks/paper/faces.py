"""LFW through dlib's face network: `python -m benchmarks.paper.faces DATA WORK`.

It runs in an environment of its own, with conda-forge's dlib, face_recognition_models, numpy and pillow.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

from benchmarks.paper.subsets import subset

VALIDATION_IDENTITIES = 240  # about as many as a head is chosen on
# The crops show nothing but the face, and the network expects some room around it.
SIDE, BORDER = 128, 48


def main(data: Path, work: Path) -> None:
    models = Path(find_spec("face_recognition_models").origin).parent / "models"
    find_landmarks = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
    network = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))
    face = dlib.rectangle(BORDER, BORDER, BORDER + SIDE, BORDER + SIDE)

    def embed(crop: np.ndarray) -> np.ndarray:
        enlarged = Image.fromarray(crop).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        image = np.pad(enlarged, [(BORDER, BORDER), (BORDER, BORDER), (0, 0)], mode="edge")
        return np.float32(network.compute_face_descriptor(image, find_landmarks(image, face)))

    lfw = subset(data, "lfw")
    people = np.random.default_rng(0).permutation(np.unique(lfw["y_train"]))[:VALIDATION_IDENTITIES]
    chosen = np.isin(lfw["y_train"], people)
    work.mkdir(parents=True, exist_ok=True)
    np.savez(
        work / "lfw-dlib.npz",
        x_valid=[embed(crop) for crop in lfw["x_train"][chosen]],
        y_valid=lfw["y_train"][chosen],
        x_test=[embed(crop) for crop in lfw["x_test"]],
        y_test=lfw["y_test"],
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
