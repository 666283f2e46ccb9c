"""The estimates of a dry run, against what training takes."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from latent_jax.crosscoder import Stored, TrainSettings, batch_bytes, train_from


@pytest.mark.parametrize(
    ("layers", "width", "dtype"), [(4, 24, np.float32), (2, 64, ml_dtypes.bfloat16)]
)
def test_batch_bytes_is_the_peak_of_host_memory(layers, width, dtype):
    x = np.random.default_rng(0).normal(size=(2000, layers, width)).astype(dtype)
    settings = TrainSettings(features=16, steps=2, batch_tokens=200_000)
    source = Stored(x, np.arange(2000) // 20, settings)
    tracemalloc.start()
    try:
        train_from(source, settings)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert batch_bytes(settings, layers, width, x.itemsize) == pytest.approx(peak, rel=0.3)
