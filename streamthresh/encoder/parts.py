"""The two halves of every encoder: a reader prepares items, and a back end runs the network on them."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np

from streamthresh.errors import InputError
from streamthresh.options import Metric

TOKEN_TYPE = np.dtype(np.int32)

Precision = Literal["float32", "bfloat16"]
Wait = Callable[[], np.ndarray]
Array = TypeVar("Array", bound=Any)  # NumPy's or JAX's


class Form(NamedTuple):
    """The shape and type of a prepared item. A reader has only a few, so all can be compiled ahead."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Reader(Protocol):
    texts_cut: int

    @property
    def forms(self) -> Sequence[Form]: ...

    def read(self, sides: Any) -> np.ndarray:
        """An event's `inputs` as an array (2, N, ...) of prepared items. Raises `Refusal`."""

    def prepare(self, items: np.ndarray) -> np.ndarray:
        """Prepares items (N, ...) that have been read and checked already, such as training data."""


class Backend(Protocol):
    dimension: int

    def start(self, items: np.ndarray) -> Wait:
        """Starts on items (N, *shape) of one form, and returns at once. The result waits for (N, E)."""


class Runtime(NamedTuple):
    """Where and how a network runs. None of this is part of a model's id."""

    device: str = "auto"
    precision: Precision = "float32"
    compilation_cache: Path | None = None

    def require_float32(self, model: object) -> None:
        if self.precision != "float32":
            raise InputError(f"--precision {self.precision} is for models from the hub, and not for {model}")


class Encoder(NamedTuple):
    model_id: str
    metric: Metric
    reader: Reader
    backend: Backend
    margin: float | None = None


class Pretrained(Protocol):
    """A model whose files have been found and described, and whose network is yet to be built."""

    model_id: str
    metric: Metric
    reader: Reader
    path: Path  # its folder, or its ONNX file
    files: list[Path]  # all that it is made of

    def backend(self, runtime: Runtime, head: Callable[[Any], Any] | None = None) -> Backend:
        """It gives the model's embeddings, or what `head` makes of its features (N, F)."""


def fingerprint(settings: object, files: Iterable[Path]) -> str:
    """A model id: it changes with any setting or any byte of the files, and not with where they lie."""
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for path in files:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    return digest.hexdigest()[:16]


def unit_length(vectors: Array) -> Array:
    scaled: Array = vectors * ((vectors**2).sum(-1, keepdims=True) + 1e-12) ** -0.5
    return scaled
