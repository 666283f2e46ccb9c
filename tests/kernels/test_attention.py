"""The fused kernel and the tiled form, against each sequence on its own in NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu

from latent_jax.models.attention import Attention
from latent_jax.text.packing import pack
from latent_kernels import attention, backends
from latent_kernels.attention import gpu, xla
from latent_kernels.attention.layout import Layout

NO_WINDOW = 2**31 - 1


def tree():
    """Branches of one trunk, with whole tiles between them, then a stranger, then padding."""
    trunk = np.zeros(40, int)
    branches = [np.r_[trunk, np.full(n, n)] for n in (170, 50)]
    (chunk,) = pack([*branches, np.full(30, 7)], 384, share_prefixes=True)
    return chunk


def one_by_one(q, k, v, chunk, window, cap):
    expected = np.zeros(q.shape)
    for slots in chunk.slots:
        scores = np.einsum("tngk,snk->ngts", q[slots].astype(float), k[slots])
        if cap:
            scores = cap * np.tanh(scores / cap)
        distance = np.subtract.outer(np.arange(len(slots)), np.arange(len(slots)))
        weights = np.exp(scores) * ((distance >= 0) & (distance < window))
        weights /= weights.sum(-1, keepdims=True)
        expected[slots] = np.einsum("ngts,snk->tngk", weights, v[slots])
    return expected


def tiled(q, k, v, layout, score_cap, dtype, together, operands):
    form = Attention(score_cap, jax.lax.Precision.HIGHEST, 32, together, operands)
    return form(q, 0, k.swapaxes(0, 1), v.swapaxes(0, 1), layout)


def kernel(*arguments, **options):
    if backends.native_backend() == "gpu":
        return gpu.attention(*arguments, **options)
    if not hasattr(plgpu, "InterpretGPUParams"):
        pytest.skip("this version of jax cannot interpret Mosaic GPU")
    return gpu.attention(*arguments, **options, interpret=plgpu.InterpretGPUParams())


@pytest.mark.parametrize(("window", "cap"), [(NO_WINDOW, None), (45, 3.0)])
@pytest.mark.parametrize(
    ("version", "tolerance"),
    [
        (xla.attention, 2e-3),
        (functools.partial(tiled, together=False, operands="float32"), 1e-5),
        (functools.partial(tiled, together=True, operands="float32"), 1e-5),
        (functools.partial(tiled, together=True, operands="float16"), 5e-3),
        (kernel, 5e-3),
    ],
    ids=["formula", "tiles in turn", "tiles together", "float16 tiles", "kernel"],
)
def test_a_sequence_sees_its_own_past_alone(version, tolerance, window, cap):
    chunk = tree()
    rng = np.random.default_rng(0)
    q = rng.standard_normal((384, 2, 2, 64), np.float32) / 4
    k, v = rng.standard_normal((2, 384, 2, 64), np.float32)
    run = jax.jit(functools.partial(version, score_cap=cap, dtype=jnp.float16))
    found = np.asarray(run(q, k, v, Layout(chunk.positions, chunk.reach, window)))
    expected = one_by_one(q, k, v, chunk, window, cap)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[chunk.real], expected[chunk.real], atol=tolerance)


def test_tiles_that_are_out_of_reach_or_too_old_are_skipped():
    chunk = tree()
    layout = Layout(jnp.asarray(chunk.positions), jnp.asarray(chunk.reach), NO_WINDOW)
    assert np.flatnonzero(layout.needed(224, 32)).tolist() == [0, 1, 6, 7]
    assert np.flatnonzero(layout._replace(window=45).needed(160, 32)).tolist() == [3, 4, 5]


@pytest.mark.parametrize(("head_size", "cap"), [(128, None), (256, 50.0)])
def test_the_kernel_lowers_for_a_whole_chunk(head_size, cap):
    q = jax.ShapeDtypeStruct((2**15, 2, 6, head_size), jnp.float32)
    k = jax.ShapeDtypeStruct((2**15, 2, head_size), jnp.float32)
    index = jax.ShapeDtypeStruct((2**15,), jnp.int32)
    run = jax.jit(functools.partial(attention.attention, score_cap=cap, dtype=jnp.bfloat16))
    exported = jax.export.export(run, platforms=["cuda"])(q, k, k, Layout(index, index, 4096))
    assert "mosaic_gpu" in exported.mlir_module()
