"""One suite for every version of premise-pair counting."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_jax.rules.counting import ACCELERATOR_TILING
from latent_jax.rules.sweep import Schedule, sweep
from latent_kernels.pair_counts import gpu, pair_counts, tpu, xla
from tests.rules.interpreted import interpreted

VERSIONS = {
    "xla": lambda: functools.partial(pair_counts, backend="xla"),
    "xla products": lambda: xla.by_product,
    "gpu": lambda: interpreted("gpu"),
    "tpu": lambda: interpreted("tpu"),
}


def operands(conclusions, documents, rows, columns):
    rng = np.random.default_rng(documents)
    return [rng.random((conclusions, documents, size)) < 0.6 for size in (rows, columns)]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1, 1, 1), jnp.int8),
        ((3, 37, 5, 130), jnp.uint8),
        ((2, 256, 128, 128), jnp.int16),
        ((2, 401, 130, 7), jnp.int32),
        ((1, 9, 513, 3), jnp.int32),
        ((2, 9, 3, 513), jnp.int32),
    ],
)
def test_counts_are_the_documents_where_both_hold(version, shape, dtype):
    left, right = operands(*shape)
    found = jax.jit(functools.partial(VERSIONS[version](), dtype=dtype))(left, right)
    assert found.dtype == dtype
    expected = (left[:, :, :, None] & right[:, :, None, :]).sum(axis=1).transpose(1, 0, 2)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_count_can_fill_its_type(version):
    full = np.ones((1, 255, 2), bool)
    np.testing.assert_array_equal(VERSIONS[version]()(full, full, jnp.uint8), 255)


def test_no_documents_count_as_zero():
    np.testing.assert_array_equal(pair_counts(*operands(2, 0, 3, 4)), np.zeros((3, 2, 4)))


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        (np.ones((1, 2, 3), np.int8), np.ones((1, 2, 3), bool), "boolean"),
        (np.ones((1, 2, 3), bool), np.ones((1, 4, 3), bool), "takes"),
        (np.ones((1, 128, 3), bool), np.ones((1, 128, 3), bool), "cannot count 128"),
    ],
)
def test_bad_operands_are_refused(left, right, message):
    with pytest.raises(ValueError, match=message):
        pair_counts(left, right, jnp.int8)


@pytest.mark.parametrize(
    ("backend", "platform", "marker"),
    [
        ("gpu", "cuda", "mosaic_gpu"),
        ("tpu", "tpu", "tpu_custom_call"),
        ("xla", "cuda", "dot_general"),
        ("xla", "cpu", "popcnt"),
    ],
)
def test_the_count_lowers_at_the_papers_shapes(backend, platform, marker):
    """3,267 documents, padded, and 2^15 conclusions."""
    rows, columns, group, slab, *_ = ACCELERATOR_TILING
    spec = jax.ShapeDtypeStruct
    slabs = (2048, group, slab)
    schedule = Schedule(
        spec(slabs, jnp.int32),
        spec(slabs, jnp.uint8),
        spec((2049,), jnp.int32),
        spec((), jnp.int32),
    )
    exported = jax.export.export(sweep, platforms=[platform])(
        spec((4096, rows), jnp.uint8),
        spec((4096, columns), jnp.uint8),
        spec((rows, 20, columns), jnp.int16),
        schedule,
        backend,
    )
    assert marker in exported.mlir_module()


def test_gpu_blocks_fit_a_hopper_multiprocessor():
    operand_bytes = gpu.STAGES * (gpu.BLOCK_A + gpu.BLOCK_B) * gpu.BLOCK_D
    counts = gpu.BLOCK_A * gpu.BLOCK_B
    assert operand_bytes + 4 * counts <= 227 * 1024
    assert counts / 128 <= 255 - 64  # Each thread's registers, leaving some for addresses.


def test_tpu_blocks_fit_vector_memory():
    operand_bytes = (tpu.BLOCK_A + tpu.BLOCK_B) * tpu.BLOCK_D
    count_bytes = 4 * tpu.BLOCK_A * tpu.BLOCK_B
    # Blocks are double-buffered, and the product is a temporary.
    assert 2 * (operand_bytes + count_bytes) + count_bytes <= 16 * 2**20


def test_counting_on_a_cpu_loads_no_heavy_library():
    code = (
        "import sys; from latent_jax.rules import count_rules;"
        "assert count_rules([[2, 1]], 1).num_rules(1) == 1;"
        "assert not {'jax.experimental.pallas', 'flax', 'optax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
