"""Keeps the devices busy while the host reads their next input, or works on their last result."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float

from latent_jax.crosscoder.data import Activations, Rows
from latent_kernels import tuning


def prefetch(
    activations: Activations, batches: Iterable[Rows], mesh: Mesh
) -> Iterator[Float[Array, "T L d"]]:
    """Each batch of rows, whole on every device. The next is read and sent while it is in use.

    A row is read by one host and sent to one device, from which the others copy it.
    """
    readers = tuning.FEEDING().readers
    by_row = NamedSharding(mesh, P(mesh.axis_names))
    coming: list[Future] = []

    def send(rows: Rows) -> Float[Array, "t L d"]:
        def read(index: Any) -> Float[np.ndarray, "own L d"]:
            return activations[rows[index[0]]]

        shape = len(rows), *activations.shape[1:]
        return jax.make_array_from_callback(shape, by_row, read).block_until_ready()

    def begin(rows: Rows) -> list[Future]:
        size = mesh.size * math.ceil(len(rows) / (readers * mesh.size))
        padded = np.pad(rows, (0, -len(rows) % size), mode="edge")
        return [pool.submit(send, part) for part in padded.reshape(-1, size)]

    def finish(rows: Rows, following: Rows | None) -> Float[Array, "T L d"]:
        nonlocal coming
        parts = [part.result() for part in coming or begin(rows)]
        # All hosts must exchange in one order, so only this thread may start an exchange.
        batch = _join(parts, len(rows), NamedSharding(mesh, P()))
        coming = [] if following is None else begin(following)
        return batch

    with ThreadPoolExecutor(readers) as pool:
        yield from itertools.starmap(finish, itertools.pairwise(itertools.chain(batches, [None])))


@functools.partial(jax.jit, static_argnames=("size", "sharding"))
def _join(
    parts: list[Float[Array, "t L d"]], size: int, sharding: NamedSharding
) -> Float[Array, "size L d"]:
    return jnp.concatenate(jax.lax.with_sharding_constraint(parts, sharding))[:size]


def one_ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yields each item once the next is made, so that the devices work on that in the meantime."""
    waiting: list[Item] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting
