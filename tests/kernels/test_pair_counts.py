"""One suite for every version of premise-pair counting."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_kernels import tuning
from latent_kernels.pair_counts import gram, pair_counts, tpu
from latent_kernels.pair_counts.operands import MOST_BINS, WORD
from latent_kernels.pair_counts.schedule import Schedule, make_schedule
from tests.rules.interpreted import interpreted

GROUP_SIZES = {"xla": 3, "gpu": 128, "tpu": 16}


def version(backend):
    if backend == "xla":
        return functools.partial(pair_counts, backend="xla")
    return jax.jit(interpreted(backend))


@pytest.mark.parametrize("backend", GROUP_SIZES)
@pytest.mark.parametrize(
    ("documents", "rows", "columns", "groups", "bins"),
    [(70, 4, 3, 2, 3), (9, 3, 130, 1, 2), (33, 130, 1, 1, MOST_BINS + 1)],
)
def test_counts_are_binned_by_their_pairs_limits(backend, documents, rows, columns, groups, bins):
    rng = np.random.default_rng(documents)
    group_size = GROUP_SIZES[backend]
    left = rng.integers(0, 9, (documents, rows), np.uint8)
    right = rng.integers(0, 9, (documents, columns), np.uint8)
    levels = rng.integers(0, 5, (groups * group_size - 1, documents), np.uint8)
    levels[:group_size, documents // 3 :] = 0  # The groups have different numbers of slabs.
    levels[:, 0] = 1
    support = np.zeros((rows, columns), np.int32)
    support[[0, 1, -1, -1], [0, -1, 0, -1]] = 1, 2, 3, 4
    limits = rng.integers(0, documents // 3, (bins, 5), np.int16)
    schedule = make_schedule(levels, levels > 0, group_size, WORD)

    above, peaks = version(backend)(left, right, support, limits, schedule)

    expected_above = np.zeros((rows, bins), int)
    expected_peaks = np.zeros((rows, columns), int)
    for a, b in np.argwhere(support):
        joint = ((left[:, a] > levels) & (right[:, b] > levels) & (levels > 0)).sum(axis=1)
        expected_above[a] += (joint[:, None] > limits[:, support[a, b]]).sum(axis=0)
        expected_peaks[a, b] = joint.max()
    assert expected_above.any()
    np.testing.assert_array_equal(above, expected_above)
    np.testing.assert_array_equal(peaks, expected_peaks)


@pytest.mark.parametrize("form", [gram.by_popcount, gram.by_product])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1, 1, 1), jnp.int8),
        ((3, 37, 5, 130), jnp.uint8),
        ((2, 256, 128, 128), jnp.int16),
        ((2, 401, 130, 7), jnp.int32),
    ],
)
def test_a_gram_matrix_counts_the_documents_where_both_hold(form, shape, dtype):
    rng = np.random.default_rng(0)
    left, right = (rng.random((*shape[:2], size)) < 0.6 for size in shape[2:])
    found = jax.jit(functools.partial(form, dtype=dtype))(left, right)
    assert found.dtype == dtype
    expected = (left[:, :, :, None] & right[:, :, None, :]).sum(axis=1).transpose(1, 0, 2)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("form", [gram.by_popcount, gram.by_product])
def test_a_count_can_fill_its_type(form):
    full = np.ones((1, 255, 2), bool)
    np.testing.assert_array_equal(form(full, full, jnp.uint8), 255)


@pytest.mark.parametrize(
    ("backend", "pairs", "slab_size", "message"),
    [
        ("xla", (2, 3), WORD, r"takes \[documents, A\]"),
        ("gpu", (2, 2), 8, "slabs of 32"),
        ("gpu", (2, 2), WORD, "groups of a multiple of 128"),
    ],
)
def test_bad_operands_are_refused(backend, pairs, slab_size, message):
    levels = np.ones((2, 2), np.uint8)
    schedule = make_schedule(levels, levels > 0, 1, slab_size)
    with pytest.raises(ValueError, match=message):
        pair_counts(levels, levels, np.ones(pairs, np.int32), np.int16([[0, 0]]), schedule, backend)


@pytest.mark.parametrize(
    ("backend", "kind", "marker"),
    [
        ("gpu", "gpu", "mosaic_gpu"),
        ("tpu", "tpu", "tpu_custom_call"),
        ("xla", "gpu", "dot_general"),
        ("xla", "cpu", "popcnt"),
    ],
)
def test_the_count_lowers_at_the_papers_shapes(backend, kind, marker):
    """3,267 documents and 2^22 visits to them, with padding."""
    tiling = (tuning.COUNT_XLA if backend == "xla" else tuning.COUNT_PALLAS).values[kind]
    spec = jax.ShapeDtypeStruct
    slabs = 2**22 // (tiling.conclusions * tiling.documents)
    visits = slabs, tiling.conclusions, tiling.documents
    schedule = Schedule(
        spec(visits, jnp.int32),
        spec(visits, jnp.uint8),
        spec((slabs + 1,), jnp.int32),
        spec((), jnp.int32),
    )
    exported = jax.export.export(pair_counts, platforms=[kind.replace("gpu", "cuda")])(
        spec((4096, tiling.rows), jnp.uint8),
        spec((4096, tiling.columns), jnp.uint8),
        spec((tiling.rows, tiling.columns), jnp.int32),
        spec((20, 4097), jnp.int16),
        schedule,
        backend,
    )
    assert marker in exported.mlir_module()


def test_tpu_blocks_fit_vector_memory():
    block_bytes = 4 * tpu.BLOCK**2
    group_size = tuning.COUNT_PALLAS.values["tpu"].conclusions
    # Limits, tallies and peaks are double-buffered. The counts have two temporaries.
    assert (2 * (2 * MOST_BINS + 1) + 3 * group_size) * block_bytes <= 16 * 2**20


def test_counting_on_a_cpu_loads_no_heavy_library():
    code = (
        "import sys; from latent_jax.rules import count_rules;"
        "assert count_rules([[2, 1]], 1).num_rules(1) == 1;"
        "assert not {'jax.experimental.pallas', 'flax', 'optax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
