import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

SAVED_V1 = Path(__file__).parent / "saved-v1"


def image_bytes(pixels, format="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, format, **options)
    return file.getvalue()


def image_text(pixels, format="PNG"):
    return base64.b64encode(image_bytes(pixels, format)).decode()


def random_bytes(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)
