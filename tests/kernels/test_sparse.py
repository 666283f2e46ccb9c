"""One suite for every back end of the sparse products, against dense matrices in NumPy.

Inputs are small integers, so products are exact at any precision and results must be equal.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_kernels import backends, sparse, tuning
from latent_kernels.sparse import Pattern, gpu, xla
from tests.kernels.versions import assert_lowers, retune, version

kernel = functools.partial(version, sparse)
# Empty rows, and one that is longer than several segments or pieces.
COUNTS = np.array([[3, 0, 35], [1, 0, 9]])
COLUMNS = 5
WIDTH = 256
ROOM = COUNTS.sum() + 3

versions = pytest.mark.parametrize(
    ("backend", "kind", "dtype"),
    [("xla", "cpu", jnp.float32), ("xla", "gpu", jnp.bfloat16), ("gpu", "gpu", jnp.bfloat16)],
)
sharing = pytest.mark.parametrize("shared", [False, True])


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(gpu, "PIECE", 16)
    monkeypatch.setattr(gpu, "ADD_SLAB", 128)
    monkeypatch.setattr(gpu, "SAMPLE_SLAB", 128)


def draw(shared):
    """A pattern, whether each row holds each entry, a value for each, a table and rows."""
    rng = np.random.default_rng(0)
    columns = rng.integers(0, COLUMNS, ROOM)
    pattern = Pattern.from_counts(jnp.asarray(COUNTS), jnp.asarray(columns))
    owners = [(layer, row) for row, layer in np.ndindex(3, 2) for _ in range(COUNTS[layer, row])]
    holds = np.zeros((*COUNTS.shape, ROOM), int)
    holds[(*np.transpose(owners), np.arange(len(owners)))] = 1
    if shared:
        pattern = pattern.cumulative()
        holds = holds.cumsum(axis=0)
    shapes = ROOM, (2, COLUMNS, WIDTH), (*COUNTS.shape, WIDTH)
    return pattern, holds, *(np.float32(rng.integers(-3, 4, shape)) for shape in shapes)


@versions
@sharing
def test_a_product_adds_each_rows_columns(backend, kind, dtype, shared, monkeypatch):
    monkeypatch.setenv("LATENT_JAX_TUNING", kind)
    retune(monkeypatch, tuning.SPARSE, tile_elements=4 * WIDTH)
    pattern, holds, values, table, rows = draw(shared)
    total = rows if shared else None
    found, sums = jax.jit(kernel(backend, "add_product"))(total, pattern, values, dtype(table))
    product = holds * values @ table[:, pattern.columns]
    np.testing.assert_array_equal(found, product + rows if shared else product)
    np.testing.assert_array_equal(sums, holds @ values)


@versions
@sharing
def test_a_sampled_product_sums_over_the_rows_that_hold_an_entry(
    backend, kind, dtype, shared, monkeypatch
):
    monkeypatch.setenv("LATENT_JAX_TUNING", kind)
    pattern, holds, _, table, rows = draw(shared)
    found = jax.jit(kernel(backend, "sample_product"))(pattern, dtype(rows), dtype(table))
    expected = np.einsum("lrn,lrd,lnd->n", holds, rows, table[:, pattern.columns])
    np.testing.assert_array_equal(found, expected)


def test_a_wrong_kernel_gives_way_to_xla(monkeypatch):
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.setattr(backends, "native_backend", lambda: "gpu")
    monkeypatch.setenv("LATENT_JAX_KERNELS", "pallas")
    monkeypatch.setattr(gpu, "add_product", xla.add_product)
    monkeypatch.setattr(gpu, "sample_product", lambda pattern, *_: 1.0 * pattern.columns)
    pattern, holds, values, table, _ = draw(shared=False)
    with pytest.warns(UserWarning, match="failed its check"):
        _, sums = sparse.add_product(None, pattern, jnp.asarray(values), jnp.asarray(table))
    np.testing.assert_array_equal(sums, holds @ values)
    assert backends.backends_used() == {"sparse": "xla"}


@pytest.mark.parametrize(
    ("native", "request_", "expected"),
    [("gpu", "", "xla"), ("gpu", "pallas", "gpu"), ("tpu", "pallas", "xla")],
)
def test_an_untimed_kernel_runs_only_on_request(native, request_, expected, monkeypatch):
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.setattr(backends, "native_backend", lambda: native)
    monkeypatch.setitem(tuning.UNTIMED.values, tuning.device_kind(), ("sparse",))
    monkeypatch.setenv("LATENT_JAX_KERNELS", request_)
    assert backends.choose_backend("sparse", lambda _: None, ["gpu"]) == expected


@pytest.mark.parametrize(("width", "dtype"), [(896, jnp.float32), (3584, jnp.bfloat16)])
def test_gpu_kernels_lower_at_the_papers_shapes(width, dtype, monkeypatch):
    monkeypatch.undo()
    shape = jax.ShapeDtypeStruct
    bounds = shape((8, 30_000), jnp.int32)
    pattern = Pattern(bounds, bounds, shape((8_000_000,), jnp.int32))
    values = shape(pattern.columns.shape, jnp.float32)
    table = shape((8, 2**15, width), dtype)
    rows = (*bounds.shape, width)
    inputs = shape(rows, jnp.float32), pattern, values, table
    assert_lowers(jax.jit(gpu.add_product), inputs, "cuda")
    assert_lowers(jax.jit(gpu.sample_product), (pattern, shape(rows, dtype), table), "cuda")
