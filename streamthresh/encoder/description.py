"""What an encoder is, apart from its weights: the contents of `encoder.json`."""

from typing import Annotated

import msgspec

from streamthresh.encoder.recipe import TrainedMetric

FORMAT_VERSION = 1
MAX_SIZE = 1 << 20

Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class Layer(msgspec.Struct, frozen=True):
    """A convolution (or a dense layer, for vectors), then batch normalisation, then ReLU."""

    features: Size
    kernel: Size = 1
    stride: Size = 1


class Preprocessing(msgspec.Struct, frozen=True):
    """The network sees `(x - mean) / std`, with one value per channel of an image or feature of a vector."""

    mean: tuple[float, ...]
    std: tuple[Positive, ...]


class Architecture(msgspec.Struct, frozen=True):
    """All that is needed to rebuild a network. One input axis makes an MLP; (H, W) or (H, W, C), a CNN."""

    input_shape: Annotated[tuple[Size, ...], msgspec.Meta(min_length=1, max_length=3)]
    preprocessing: Preprocessing
    layers: Annotated[tuple[Layer, ...], msgspec.Meta(max_length=64)]
    dimension: Size
    normalize: bool

    def __post_init__(self) -> None:
        channels = channels_of(self.input_shape)
        if not len(self.preprocessing.mean) == len(self.preprocessing.std) == channels:
            raise ValueError(f"preprocessing needs {channels} means and as many standard deviations")


class Description(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    model_id: str
    metric: TrainedMetric
    loss: str
    margin: Positive
    architecture: Architecture


def channels_of(input_shape: tuple[int, ...]) -> int:
    """An image of shape (H, W) has one channel; otherwise the last axis holds them."""
    return 1 if len(input_shape) == 2 else input_shape[-1]
