"""Image files as arrays of an encoder's input shape."""

import base64
import io
import reprlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from streamthresh.errors import Cause, Refusal

MAX_IMAGE_PIXELS = 4096 * 4096
# Where `train` chooses the input shape, it shrinks images until their longer side is this.
DEFAULT_SIDE = 64

_MODES = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


def takes_images(input_shape: tuple[int, ...]) -> bool:
    return len(input_shape) > 1 and input_shape[2:] in _MODES


def open_image(source: str | bytes) -> Image.Image:
    """Reads the header only. Text is base64, with or without a `data:` URL's prefix."""
    try:
        data = base64.b64decode(source.rpartition(",")[2]) if isinstance(source, str) else source
        # Not Image.open, which applies a pixel limit of its own, and by a warning.
        image = (PngImageFile if data.startswith(b"\x89PNG") else JpegImageFile)(io.BytesIO(data))
    except Exception:  # Pillow reports damaged files with errors of many kinds.
        message = "not a PNG or JPEG image"
        if isinstance(source, str):  # Often a file's name, or a number in quotes.
            message = f"the text {reprlib.repr(source)} is {message} in base64"
        raise Refusal(Cause.BROKEN_IMAGE, message) from None
    return within_limit(image)


def within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_IMAGE_PIXELS:
        message = f"an image has {image.width:,} x {image.height:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}"
        raise Refusal(Cause.TOO_LARGE, message)
    return image


def to_array(image: Image.Image, input_shape: tuple[int, ...]) -> np.ndarray:
    """Decodes the image, turns it upright, and gives it the colours and size of `input_shape`."""
    if image.mode in ("I", "F"):
        raise Refusal(Cause.BROKEN_IMAGE, "an image's pixels have no fixed range: save it with 8 bits")
    try:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):  # Pillow would clip 16-bit greys rather than scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.has_transparency_data:
            image = image.convert("RGBA")
        image = image.convert(_MODES[input_shape[2:]])
        image = image.resize((input_shape[1], input_shape[0]), Image.Resampling.BILINEAR)
    except Exception as error:
        raise Refusal(Cause.BROKEN_IMAGE, f"an image cannot be decoded: {error}") from None
    return np.asarray(image).reshape(input_shape)


def choose_shape(images: Iterable[Image.Image]) -> tuple[int, ...]:
    """An input shape for these images: their most common size, shrunk, and in colour if any one is."""
    kinds = [(_upright_size(image), Image.getmodebase(image.mode)) for image in images]
    (width, height), _ = Counter(size for size, _ in kinds).most_common(1)[0]
    scale = min(1, DEFAULT_SIDE / max(width, height))
    sides = max(1, round(height * scale)), max(1, round(width * scale))
    return sides if all(base == "L" for _, base in kinds) else (*sides, 3)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Not `getexif`, which decodes a whole PNG in search of the tag.
    tags = Image.Exif()
    with suppress(Exception):  # `to_array` reports what is damaged.
        tags.load(image.info.get("exif", b""))
        if tags.get(ExifTags.Base.Orientation) in _SIDEWAYS:
            return image.height, image.width
    return image.size
