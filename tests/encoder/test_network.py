import jax
import numpy as np
import pytest

from streamthresh.encoder.network import convolve_tiles


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [((28, 28, 1), 5, 2), ((64, 50, 3), 9, 4), ((17, 18, 3), 5, 2), ((1, 51, 4), 9, 4), ((7, 8, 2), 2, 3)],
)
def test_tiles_give_what_a_strided_convolution_gives(shape, size, stride):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2, *shape), np.float32)
    kernel = rng.standard_normal((size, size, shape[-1], 3), np.float32)
    expected = jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    tiled = jax.jit(convolve_tiles, static_argnums=2)(images, kernel, stride)
    np.testing.assert_allclose(tiled, expected, atol=1e-4)
