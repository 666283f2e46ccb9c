"""Every token at which each feature fires, a chunk at a time. A strength is Σ_l h^l.

The devices list the firings, so the host never sees the zeros. A block's list comes in pages of one
size, so that one compilation serves however dense the code is.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax import hosts
from latent_jax.crosscoder import data
from latent_jax.crosscoder.encoder import Block, Encoder, Tokens
from latent_jax.crosscoder.model import Crosscoder

# Firings are counted in runs of this many strengths. It divides the size of every block.
_RUN = 32
_PAGE_SHARE = 1 / 128  # Of a block's strengths in a chunk

_Page = tuple[Int[Array, "N page"], Float[Array, "N page"]]


class Firings(NamedTuple):
    """In the order of the tokens, which go by their rows among the activations."""

    rows: Int[np.ndarray, " n"]
    features: Int[np.ndarray, " n"]
    strengths: Float[np.ndarray, " n"]


class _Counted(NamedTuple):
    """A block's strengths [T, B] as runs, with 0 where it does not fire.

    Attributes:
        ends: How many firings there are up to the end of each run.
    """

    runs: Float[Array, "runs run"]
    ends: Int[Array, " runs"]


def firings(
    crosscoder: Crosscoder,
    activations: data.Activations,
    documents: data.Documents,
    floors: Float[np.ndarray, " C"],
) -> Iterator[Firings]:
    """The tokens at which a feature's strength exceeds its floor, which is 0 or more.

    A chunk has whole documents. Every host of a job calls this, and gets the same result.
    """
    documents = data.check_corpus(activations, documents)
    if not crosscoder.num_features:
        return
    encoder = Encoder.of(crosscoder)
    split_floors = encoder.split(np.asarray(floors, np.float32))
    block_features = split_floors.shape[1]
    waiting = None
    for chunk in encoder.chunks(activations, documents, "Firings"):
        counted, totals = encoder.map(_count, chunk, split_floors)
        if waiting:  # The host works on the last chunk while the devices work on this one.
            yield _in_order(*waiting, block_features)
        totals = hosts.fetch(totals)
        size = math.ceil(_PAGE_SHARE * len(chunk.labels) * block_features)
        count = max(1, math.ceil(totals.max() / size))
        pages = [_page(counted, index * size, size) for index in range(count)]
        waiting = jax.tree.map(hosts.fetch, pages), totals, chunk.labels
    if waiting:
        yield _in_order(*waiting, block_features)


def _count(
    block: Block, tokens: Tokens, floors: Float[Array, " B"]
) -> tuple[_Counted, Int[Array, ""]]:
    strengths = block.code(tokens.x).sum(axis=0)
    real = jnp.arange(len(strengths)) < tokens.bounds[-1]
    runs = jnp.where(real[:, None] & (strengths > floors), strengths, 0).reshape(-1, _RUN)
    ends = (runs > 0).sum(axis=1).cumsum()
    return _Counted(runs, ends), ends[-1]


@functools.partial(jax.jit, static_argnames="size")
def _page(counted: _Counted, start: int, size: int) -> _Page:
    """Where `size` firings of each block lie in [T, B], and their strengths."""
    numbers = start + jnp.arange(size)

    def in_block(own: _Counted) -> tuple[Int[Array, " page"], Float[Array, " page"]]:
        run = jnp.searchsorted(own.ends, numbers, side="right")
        values = own.runs[run]
        from_here_on = jax.lax.cumsum((values > 0).astype(jnp.int8), axis=1, reverse=True)
        place = (from_here_on >= (own.ends[run] - numbers)[:, None]).sum(axis=1) - 1
        return run * _RUN + place, own.runs[run, place]

    return jax.vmap(in_block)(counted)


def _in_order(
    pages: list[_Page], totals: Int[np.ndarray, " N"], rows: data.Rows, block_features: int
) -> Firings:
    """Merges the lists of all blocks."""
    places, strengths = map(np.hstack, zip(*pages, strict=True))
    real = np.arange(places.shape[1]) < totals[:, None]
    places = places[real]
    tokens = places // block_features
    first_features = block_features * np.arange(len(totals), dtype=np.int32)
    features = places - tokens * block_features + first_features.repeat(totals)
    order = np.argsort(tokens, kind="stable")
    in_order = rows.astype(int).repeat(np.bincount(tokens, minlength=len(rows)))
    return Firings(in_order, features.take(order), strengths[real].take(order))
