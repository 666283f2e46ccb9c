"""A trained encoder on the devices of all hosts, which is applied to a corpus a chunk at a time.

Each device has some blocks of B features. B does not depend on how many devices there are, so
neither does the shape of any product, nor its rounding.

Axes: N blocks, B features in a block, T tokens in a chunk, S documents in a chunk.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, Int, Shaped

from latent_jax import hosts
from latent_jax.crosscoder import data
from latent_jax.crosscoder.dictionary import ReluDictionary
from latent_jax.crosscoder.mesh import FEATURES
from latent_jax.crosscoder.model import Crosscoder, Normalisation
from latent_jax.crosscoder.prefetch import prefetch
from latent_jax.errors import InputError
from latent_jax.progress import progress_bar
from latent_jax.text.packing import round_up
from latent_kernels import tuning
from latent_kernels.threshold import MOST_DOCUMENTS


class Block(NamedTuple):
    """The encoder's columns and biases for some features."""

    columns: Float[Array, "L B d"]
    bias: Float[Array, "L B"]

    def code(self, x: Float[Array, "L T d"]) -> Float[Array, "L T B"]:
        """h. A GPU's tensor cores round the operands, but less than bfloat16 residuals are."""
        product = jnp.einsum("ltd,lbd->ltb", x, self.columns, precision="high")
        return ReluDictionary().activation(product + self.bias[:, None])


class Chunk(NamedTuple):
    """Whole documents. Every chunk of a corpus has the same shapes, so one compilation serves.

    Attributes:
        bounds: Document ids[s] is tokens bounds[s] up to bounds[s + 1]. The rest mean nothing.
        labels: A number for each token.
    """

    ids: Int[np.ndarray, " documents"]
    residuals: Float[Array, "T L d"]
    bounds: Int[np.ndarray, " S+1"]
    labels: Int[np.ndarray, " T"]


class Tokens(NamedTuple):
    """A chunk as a block sees it, with normalised inputs."""

    x: Float[Array, "L T d"]
    bounds: Int[Array, " S+1"]
    labels: Int[Array, " T"]

    @property
    def owners(self) -> Int[Array, " T"]:
        """Each token's document in the chunk, or S if it has none."""
        return (jnp.arange(len(self.labels))[:, None] >= self.bounds[1:]).sum(axis=1)

    def least(self, values: Shaped[Array, "T B"]) -> Shaped[Array, "S B"]:
        """In each document. An empty one has the highest value of the type."""
        documents = len(self.bounds) - 1
        return jax.ops.segment_min(values, self.owners, documents, indices_are_sorted=True)


@dataclasses.dataclass(frozen=True)
class Encoder:
    """The features past the last, which fill up the blocks, are never active."""

    blocks: Block
    normalisation: Normalisation
    features: int
    mesh: Mesh

    @classmethod
    def of(cls, crosscoder: Crosscoder) -> Self:
        """No device gets more than its share, if the crosscoder lies on the host."""
        mesh = Mesh(np.array(jax.devices()), (FEATURES,))
        columns = _split(np.asarray(crosscoder.weights.encoder), 1, mesh)
        bias = _split(np.asarray(crosscoder.weights.bias), 1, mesh)
        normalisation = Normalisation(*(hosts.replicate(a, mesh) for a in crosscoder.normalisation))
        return cls(Block(columns, bias), normalisation, crosscoder.num_features, mesh)

    def split(self, array: Shaped[np.ndarray, "... C"]) -> Shaped[Array, "N ... B"]:
        """Gives each block its part of an array."""
        return _split(array, array.ndim - 1, self.mesh)

    def fetch(self, array: Shaped[Array, "N ... B"]) -> Shaped[np.ndarray, "... C"]:
        """The reverse of `split`."""
        return np.concatenate(hosts.fetch(array), axis=-1)[..., : self.features]

    def map(self, function: Callable[..., Any], chunk: Chunk, *split: Any) -> Any:
        """`function(block, tokens, *parts)` for each block, with the results stacked.

        Args:
            function: Equal functions share one compilation.
            split: Arrays from `split` or from `map`, of which each block gets its part.
        """
        shared = self.normalisation, chunk.residuals, chunk.bounds, chunk.labels
        return _map(function, self.mesh, (self.blocks, split), *shared)

    def chunks(
        self,
        activations: data.Activations,
        documents: data.Documents,
        description: str,
        labels: Int[np.ndarray, " tokens"] | None = None,
    ) -> Iterator[Chunk]:
        """The corpus in order. Without `labels`, each token is labelled with its row."""
        expected = self.normalisation.mean.shape
        if activations.shape[1:] != expected:
            raise InputError(
                f"the crosscoder reads (layers, width) = {expected}, not {activations.shape[1:]}"
            )
        if not len(documents):
            return
        ids, starts = np.unique(documents, return_index=True)
        edges = np.append(starts, len(documents))
        cuts = _cut_into_chunks(edges)
        most_tokens = np.diff(edges[cuts]).max()
        most_documents = np.diff(cuts).max()

        def rows_from(first: int) -> data.Rows:
            return np.minimum(edges[first] + np.arange(most_tokens), len(documents) - 1)

        batches = prefetch(activations, map(rows_from, cuts[:-1]), self.mesh)
        with progress_bar(description, len(documents), "token") as bar:
            for (first, last), residuals in zip(itertools.pairwise(cuts), batches, strict=True):
                bounds = edges[np.minimum(first + np.arange(most_documents + 1), last)]
                bounds = (bounds - edges[first]).astype(np.int32)
                own = rows_from(first) if labels is None else labels[rows_from(first)]
                yield Chunk(ids[first:last], residuals, bounds, own.astype(np.int32))
                bar.update(int(bounds[-1]))


def encoder_bytes(features: int, layers: int, width: int) -> int:
    """About how much memory each device takes to apply this many features."""
    size, each = _blocking(features, jax.device_count())
    tokens = tuning.FEEDING().chunk_tokens
    columns = layers * (each + 1) * size * width  # With a copy of the block in use
    inputs = 4 * tokens * layers * width  # Three chunks on their way, and one normalised
    code = 2 * layers * tokens * size
    strengths = 2 * tokens * each * size  # Of two chunks
    return 4 * (columns + inputs + code + strengths)


def _blocking(features: int, devices: int) -> tuple[int, int]:
    """The features in a block, and the blocks on a device."""
    size = min(tuning.FEEDING().block_features, round_up(features))
    return size, max(1, math.ceil(features / (size * devices)))


def _split(array: Shaped[np.ndarray, "..."], axis: int, mesh: Mesh) -> Shaped[Array, "N ..."]:
    """Cuts the axis of features into blocks, and fills those up with zeros."""
    by_feature = np.moveaxis(array, axis, 0)
    size, each = _blocking(len(by_feature), mesh.size)
    shape = *array.shape[:axis], size, *array.shape[axis + 1 :]

    def own_blocks(index: Any) -> Shaped[np.ndarray, "each ..."]:
        blocks = np.zeros((each, *shape), by_feature.dtype)
        for number, block in enumerate(blocks, index[0].start or 0):
            part = by_feature[number * size : (number + 1) * size]
            np.moveaxis(block, axis, 0)[: len(part)] = part
        return blocks

    sharding = NamedSharding(mesh, P(FEATURES))
    return jax.make_array_from_callback((each * mesh.size, *shape), sharding, own_blocks)


@functools.partial(jax.jit, static_argnames=("function", "mesh"))
def _map(function: Callable[..., Any], mesh: Mesh, by_block: Any, *shared: Any) -> Any:
    def on_device(
        by_block: Any,
        normalisation: Normalisation,
        residuals: Float[Array, "T L d"],
        bounds: Int[Array, " S+1"],
        labels: Int[Array, " T"],
    ) -> Any:
        # Or with a lone block, the compiler could fuse this into the product and round otherwise.
        tokens = jax.lax.optimization_barrier(Tokens(normalisation(residuals), bounds, labels))
        return jax.lax.map(lambda own: function(own[0], tokens, *own[1]), by_block)

    inputs = P(FEATURES), P(), P(), P(), P()
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=inputs, out_specs=P(FEATURES), check_vma=False
    )(by_block, *shared)


def _cut_into_chunks(edges: Int[np.ndarray, " documents+1"]) -> list[int]:
    """The first document of each chunk, then the count. Document s starts at row edges[s]."""
    room = max(tuning.FEEDING().chunk_tokens, np.diff(edges).max())
    cuts = [0]
    while cuts[-1] < len(edges) - 1:
        first = cuts[-1]
        fitting = int(np.searchsorted(edges, edges[first] + room, side="right")) - 1
        cuts.append(min(fitting, first + MOST_DOCUMENTS))
    return cuts
