"""One suite for every back end of fused thresholding.

Inputs are small integers, so products are exact at any precision and results must be equal.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_kernels import backends, threshold, tuning
from latent_kernels.threshold import gpu, tpu, xla
from tests.kernels.versions import assert_lowers, retune, version

BACKENDS = ["xla", "gpu", "tpu"]
KINDS = ["layers", "tokens"]
# Qwen2.5-1.5B, 7B and 14B.
PAPER_WIDTHS = [1536, 3584, 5120]


kernel = functools.partial(version, threshold)


def draw(layers, tokens, features, width, dtype=jnp.float32):
    rng = np.random.default_rng(tokens)
    x, weights = (rng.integers(-2, 3, (layers, rows, width)) for rows in (tokens, features))
    bias = rng.integers(-2, 3, (layers, features)) - round(2 * width**0.5)
    code = np.maximum(x @ weights.swapaxes(1, 2) + bias[:, None], 0)
    return (jnp.asarray(x, dtype), jnp.asarray(weights, dtype), jnp.float32(bias)), code


def unpack(bits):
    blocks = np.asarray(bits).reshape(*bits.shape[:2], -1, 1, 8)
    planes = blocks >> np.arange(32, dtype=np.uint32)[:, None] & 1
    return planes.reshape(*bits.shape[:2], -1).astype(bool)


def assert_bits_match(bits, code):
    active = unpack(bits)
    features = code.shape[2]
    np.testing.assert_array_equal(active[..., :features], code > 0)
    assert not active[..., features:].any()


def literal_levels(code, bounds, limit, kind):
    documents = [code[:, start:stop] for start, stop in itertools.pairwise(bounds)]
    if kind == "layers":
        return [(h.sum(axis=1).cumsum(axis=0) > limit).sum(axis=0) for h in documents]
    return [(h.sum(axis=0) > limit).sum(axis=0) for h in documents]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 5, 70, 9), jnp.bfloat16), ((1, 131, 512, 40), jnp.float32)]
)
def test_bits_mark_the_active_features(backend, shape, dtype):
    inputs, code = draw(*shape, dtype)
    assert_bits_match(jax.jit(kernel(backend, "active_bits"))(*inputs), code)


def test_gpu_bits_over_several_runs_and_groups(monkeypatch):
    monkeypatch.setattr(gpu, "RUN", 2)
    monkeypatch.setattr(gpu, "GROUP", 2)
    inputs, code = draw(1, 520, 1024, 192, jnp.bfloat16)
    assert_bits_match(jax.jit(kernel("gpu", "active_bits"))(*inputs), code)


def test_tpu_bits_over_several_blocks(monkeypatch):
    monkeypatch.setattr(tpu, "MOST_TOKENS", 128)
    inputs, code = draw(1, 130, 8190, 8)
    assert_bits_match(jax.jit(kernel("tpu", "active_bits"))(*inputs), code)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_levels_follow_their_definition(backend, kind, monkeypatch):
    monkeypatch.setattr(tpu, "MOST_TOKENS", 128)
    inputs, code = draw(3, 150, 133, 40)
    bounds = np.array([2, 9, 9, 141])
    function = functools.partial(kernel(backend, "levels"), threshold=6.0, kind=kind)
    expected = literal_levels(code, bounds, 6, kind)
    assert len(np.unique(expected)) > 3
    np.testing.assert_array_equal(jax.jit(function)(*inputs, jnp.int32(bounds)), expected)


@pytest.mark.parametrize("elements", [1, 2**16])
def test_xla_results_do_not_depend_on_the_tile(elements, monkeypatch):
    retune(monkeypatch, tuning.THRESHOLD, tile_elements=elements)
    inputs, code = draw(3, 50, 1300, 12)
    assert_bits_match(xla.active_bits(*inputs), code)
    bounds = np.array([0, 20, 50])
    for kind in KINDS:
        levels = xla.levels(*inputs, jnp.int32(bounds), 3.0, kind)
        np.testing.assert_array_equal(levels, literal_levels(code, bounds, 3, kind))


@pytest.mark.parametrize("density", [0.0, 0.002, 0.02, 0.5, 1.0])
def test_compaction_lists_every_set_bit_by_token_and_layer(density):
    active = np.random.default_rng(0).random((3, 7, 3, 32, 8)) < density
    bits = (active << np.arange(32)[:, None]).sum(axis=3).astype(np.uint32).reshape(3, 7, -1)
    active = active.reshape(3, 7, -1)
    listed = jax.jit(threshold.compact, static_argnums=1)(bits, active.size)
    layers, tokens, features = np.asarray(listed)[:, : active.sum()]
    found = np.zeros_like(active)
    found[layers, tokens, features] = True
    np.testing.assert_array_equal(found, active)
    np.testing.assert_array_equal(threshold.count_active(bits), active.sum(axis=2))
    assert (np.diff(tokens * 3 + layers) >= 0).all()


def test_an_unknown_kind_or_too_many_documents_are_refused():
    inputs, _ = draw(1, 2, 3, 4)
    with pytest.raises(ValueError, match="'depth'"):
        threshold.levels(*inputs, jnp.array([0, 2]), 0.3, "depth")
    with pytest.raises(ValueError, match="not 299"):
        threshold.levels(*inputs, jnp.zeros(300, int), 0.3)


def test_a_wrong_kernel_gives_way_to_xla(monkeypatch):
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.setattr(backends, "native_backend", lambda: "tpu")
    monkeypatch.setenv("LATENT_JAX_KERNELS", "pallas")
    monkeypatch.setattr(tpu, "active_bits", lambda *inputs: xla.active_bits(*inputs) ^ 1)
    inputs, code = draw(1, 2, 3, 4)
    with pytest.warns(UserWarning, match="failed its check"):
        assert_bits_match(threshold.active_bits(*inputs), code)
    assert backends.backends_used() == {"threshold": "xla"}


def paper_calls(module, width, dtype=jnp.float32):
    """Each function, with the shapes of 4,096 tokens, 8 layers and 2^15 features."""
    shapes = [((8, 4096, width), dtype), ((8, 2**15, width), dtype), ((8, 2**15), jnp.float32)]
    *inputs, bounds = (jax.ShapeDtypeStruct(*s) for s in [*shapes, ((21,), jnp.int32)])
    yield jax.jit(module.active_bits), inputs
    for kind in KINDS:
        yield jax.jit(functools.partial(module.levels, threshold=0.3, kind=kind)), [*inputs, bounds]


@pytest.mark.parametrize(("module", "platform"), [(gpu, "cuda"), (tpu, "tpu")])
@pytest.mark.parametrize(("width", "dtype"), [(1536, jnp.bfloat16), (5120, jnp.float32)])
def test_kernels_lower_at_the_papers_shapes(module, platform, width, dtype):
    for function, shapes in paper_calls(module, width, dtype):
        assert_lowers(function, shapes, platform)


def test_xla_never_holds_the_whole_code():
    for function, shapes in paper_calls(xla, 576):
        scratch = function.lower(*shapes).compile().memory_analysis().temp_size_in_bytes
        assert scratch < 4 * 8 * 4096 * 2**15 / 8


def test_gpu_blocks_fit_on_the_chip():
    # Hopper has 227 KiB of shared memory for a block, and 255 registers for each of 128 threads.
    assert gpu.STAGES * (gpu.ROWS + gpu.COLUMNS) * gpu.SWIZZLE <= 227 * 1024 // 2
    assert gpu.STAGES * (gpu.TOKENS + gpu.BLOCK) * gpu.SWIZZLE <= 227 * 1024
    product_and_running_total = 2 * gpu.ROWS * gpu.COLUMNS // 128
    assert product_and_running_total <= 255 - 64


@pytest.mark.parametrize("width", [576, *PAPER_WIDTHS])
def test_tpu_blocks_fit_on_the_chip(width):
    block = tpu.token_block(width)
    documents = threshold.MOST_DOCUMENTS
    # Operands and results have two buffers each. A column of bounds is padded to whole vectors.
    buffered = (block + tpu.LANES) * width + (max(block, documents) + 2 * documents) * tpu.LANES
    working = 3 * block * tpu.LANES + documents * (block + tpu.LANES)
    assert 4 * (2 * buffered + working) <= 16 * 2**20
