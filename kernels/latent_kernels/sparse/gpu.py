"""Sparse products on a Hopper GPU: a warpgroup takes one row, and keeps its sum in registers.

Blocks run layer by layer, and within a layer slab by slab of the width, so that most gathers find
their slab of the table in the L2 cache. No sum is atomic, so results repeat exactly.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Bool, Float, Int

from latent_kernels.mosaic import NO_BARRIERS, Ref, store_narrow, unravel
from latent_kernels.sparse.pattern import Pattern

THREADS = 128
WARPS = 4
ADD_SLAB = 512
ADD_GATHERS = 8
SAMPLE_SLAB = 2048
SAMPLE_GATHERS = 4
# A feature that fires on most tokens would keep one warpgroup busy long after the others.
PIECE = 2048


def add_product(
    total: Float[Array, "L R d"] | None,
    pattern: Pattern,
    values: Float[Array, " N"],
    table: Float[Array, "L M d"],
    interpret: Any = None,
) -> tuple[Float[Array, "L R d"], Float[Array, "L R"]]:
    """Whole pieces of long rows are summed first, each as if it were a row."""
    pieces, bounds, rest = _cut(pattern)
    partial_sums = _add(None, pieces, values, table, (), interpret)
    return _add(total, rest, values, table, (bounds, *partial_sums), interpret)


def _cut(pattern: Pattern) -> tuple[Pattern, Int[Array, "L R+1"], Pattern]:
    """The pieces, the bounds of each row's own among them, and what is left of the rows."""
    counts = (pattern.ends - pattern.starts) // PIECE
    bounds = jnp.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    piece = jnp.arange(pl.cdiv(len(pattern.columns), PIECE))
    search = functools.partial(jnp.searchsorted, v=piece, side="right", method="scan_unrolled")
    row = jax.vmap(search)(bounds[:, 1:-1])
    origins = pattern.starts - bounds[:, :-1] * PIECE
    starts = jnp.take_along_axis(origins, row, axis=1) + piece * PIECE
    ends = jnp.where(piece < bounds[:, -1:], starts + PIECE, starts)
    rest = pattern._replace(starts=pattern.starts + counts * PIECE)
    return Pattern(starts, ends, pattern.columns), bounds, rest


def _add(
    total: Float[Array, "L R d"] | None,
    pattern: Pattern,
    values: Float[Array, " N"],
    table: Float[Array, "L M d"],
    pieces: tuple[Array, ...],
    interpret: Any,
) -> tuple[Float[Array, "L R d"], Float[Array, "L R"]]:
    layers, rows = pattern.starts.shape
    width = table.shape[2]
    slab = _slab(width, ADD_SLAB)
    body = functools.partial(_add_kernel, slab=slab, adds=total is not None)
    launch = functools.partial(_launch, body, layers * rows * width // slab, interpret)
    sums_type = jax.ShapeDtypeStruct((layers, rows), jnp.float32)
    if total is None:
        total_type = jax.ShapeDtypeStruct((layers, rows, width), jnp.float32)
        return launch((total_type, sums_type))(*pattern, values, table, *pieces)
    in_place = jax.new_ref(total)
    sums = launch(sums_type)(*pattern, values, table, *pieces, in_place)
    return jax.freeze(in_place), sums


def _add_kernel(*refs: Ref, slab: int, adds: bool) -> None:
    starts, ends, columns, values, table, *piece_refs, total, sums = refs
    layer, part, row = unravel(lax.axis_index("block"), table.shape[2] // slab, starts.shape[1])
    span = pl.ds(part * slab, slab)

    def add_entries(entries: list[Array], real: list[Array], carry: Any) -> Any:
        vector, scalar = carry
        gathered = [_load(table.at[layer, columns[entry], span]) for entry in entries]
        for entry, is_real, column in zip(entries, real, gathered, strict=True):
            value = jnp.where(is_real, values[entry], 0.0)
            vector += value * column.astype(jnp.float32)
            scalar += value
        return vector, scalar

    if adds:
        vector = _load(total.at[layer, row, span])
    else:
        vector = plgpu.layout_cast(jnp.zeros(slab, jnp.float32), _layout(slab))
    carry = _walk(starts[layer, row], ends[layer, row], ADD_GATHERS, add_entries, (vector, 0.0))
    if piece_refs:
        bounds, vectors, scalars = piece_refs

        def add_piece(piece: Array, carry: Any) -> Any:
            vector, scalar = carry
            return vector + _load(vectors.at[layer, piece, span]), scalar + scalars[layer, piece]

        carry = lax.fori_loop(bounds[layer, row], bounds[layer, row + 1], add_piece, carry)
    total[layer, row, span] = carry[0]

    @pl.when(part == 0)
    def _() -> None:
        sums[layer, row] = carry[1]


def sample_product(
    pattern: Pattern,
    left: Float[Array, "L R d"],
    right: Float[Array, "L M d"],
    interpret: Any = None,
) -> Float[Array, " N"]:
    """Each layer, slab and warp writes its own part of every product, and XLA adds the parts."""
    layers, rows, width = left.shape
    slabs = width // _slab(width, SAMPLE_SLAB)
    operands = [side.reshape(*side.shape[:2], slabs, WARPS, -1) for side in (left, right)]
    parts = jax.new_ref(jnp.zeros((layers * slabs, len(pattern.columns), WARPS), jnp.float32))
    _launch(_sample_kernel, layers * slabs * rows, interpret, ())(*pattern, *operands, parts)
    return jax.freeze(parts).sum(axis=(0, 2))


def _sample_kernel(starts: Ref, ends: Ref, columns: Ref, left: Ref, right: Ref, parts: Ref) -> None:
    _, rows, slabs, _, share = left.shape
    layer, part, row = unravel(lax.axis_index("block"), slabs, rows)
    vector = math.gcd(share // 32, 4)
    # With a share of the row to each warp, a sum needs no barrier.
    tiling = plgpu.Tiling(((WARPS, 32 * vector), (vector,)))
    layout = plgpu.Layout.TILED(tiling, warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1)
    load = functools.partial(plgpu.load, layout=layout, optimized=False)
    own = load(left.at[layer, row, part]).astype(jnp.float32)

    def multiply(entries: list[Array], _real: list[Array], _carry: None) -> None:
        gathered = [load(right.at[layer, columns[entry], part]) for entry in entries]
        dots = [(own * column.astype(jnp.float32)).sum(axis=1) for column in gathered]
        for entry, dot in zip(entries, dots, strict=True):
            store_narrow(parts.at[layer * slabs + part, entry], dot)

    _walk(starts[layer, row], ends[layer, row], SAMPLE_GATHERS, multiply, None)


def _walk[Carry](
    start: Int[Array, ""],
    end: Int[Array, ""],
    size: int,
    body: Callable[[list[Int[Array, ""]], list[Bool[Array, ""]], Carry], Carry],
    carry: Carry,
) -> Carry:
    """Takes `size` entries at a time, so that their gathers overlap. The last one fills any gap."""

    def step(index: Array, carry: Carry) -> Carry:
        wanted = [start + index * size + offset for offset in range(size)]
        entries = [jnp.minimum(entry, end - 1) for entry in wanted]
        return body(entries, [entry < end for entry in wanted], carry)

    return lax.fori_loop(0, lax.div(end - start + size - 1, size), step, carry)


def _launch(body: Callable, blocks: int, interpret: Any, out_type: Any) -> Callable:
    return plgpu.kernel(
        body,
        out_type=out_type,
        grid=(blocks,),
        grid_names=("block",),
        compiler_params=NO_BARRIERS,
        interpret=interpret,
    )


def _slab(width: int, most: int) -> int:
    """The widest even share of `width` that is also shared evenly among threads."""
    return max(slab for slab in range(THREADS, most + 1, THREADS) if width % slab == 0)


def _layout(slab: int) -> Any:
    return plgpu.Layout.WG_STRIDED((slab,), vec_size=math.gcd(slab // THREADS, 4))


def _load(vector: Ref) -> Float[Array, " slab"]:
    return plgpu.load(vector, layout=_layout(vector.shape[0]), optimized=False)
