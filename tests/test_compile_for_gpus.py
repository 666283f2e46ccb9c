"""The parts of `make compile-for-gpus` that need no CUDA plug-in."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.compile_for_gpus import hlo_checks
from experiments.compile_for_gpus.rehearsal import Rehearsal

SIZE = 2048
TABLE = jax.ShapeDtypeStruct((SIZE, SIZE), jnp.float32)


def hlo(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


@pytest.mark.parametrize(
    ("function", "copied"),
    [
        (jnp.transpose, True),
        (lambda table: jnp.concatenate([table, table]), True),
        (lambda table: table.astype(jnp.bfloat16), False),
        (lambda table: table[:5], False),
        (lambda table: table * table, False),
    ],
)
def test_a_copy_of_a_table_is_found(function, copied):
    text = hlo(function, TABLE)
    assert any(hlo_checks.copies(text, {SIZE**2})) == copied
    assert not any(hlo_checks.copies(text, {SIZE}))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    "product",
    [
        "f32[8,2048]{1,0} dot(%x, %w), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        '(f32[8,2048]{1,0}, s8[64]{0}) custom-call(%x, %w), custom_call_target="__cublas$gemm"',
    ],
)
def test_a_float32_product_is_known_by_its_operands(product, dtype):
    text = f"""ENTRY %main (x: {dtype}[8,2048], w: {dtype}[2048,2048]) -> f32[8,2048] {{
  %x = {dtype}[8,2048]{{1,0}} parameter(0)
  %w = {dtype}[2048,2048]{{1,0}} parameter(1)
  ROOT %y = {product}
}}"""
    assert any(hlo_checks.float32_products(text)) == (dtype == "f32")


def test_a_rehearsal_counts_what_is_alive_at_each_call_and_runs_nothing():
    @jax.jit
    def doubled(table):
        return 2 * table

    @functools.partial(jax.jit, donate_argnums=0)
    def in_place(table):
        return table + 1

    rehearsal = Rehearsal(jax.devices()[:1], usable_bytes=0)
    shape = 2**18, 2**18  # 275 GB
    with rehearsal.running():
        first = jnp.zeros(shape, jnp.float32, device=jax.devices()[0])
        second = doubled(first)
        third = doubled(second)
        del first, second
        result = in_place(third)
        assert rehearsal.bytes_in_use() == 4 * np.prod(shape)
    peaks = {program.name: program.peak for program in rehearsal.called.values()}
    assert peaks == {"doubled": 3 * 4 * np.prod(shape), "in_place": 4 * np.prod(shape)}
    assert result.shape == shape
