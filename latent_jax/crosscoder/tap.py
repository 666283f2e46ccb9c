"""Where a crosscoder reads a language model."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from latent_jax.errors import InputError
from latent_jax.geometry import sinks
from latent_jax.text.packing import Chunk, Tokens

if TYPE_CHECKING:  # Training on arrays should not wait for Flax to load.
    from latent_jax.models import LanguageModel
    from latent_jax.models.finite import FiniteCheck


@dataclasses.dataclass(frozen=True)
class Tap:
    """A model, its sampled layers, and the median norm at each, by which sinks are known."""

    model: str
    revision: str
    dtype: str
    layers: tuple[int, ...]
    median_norms: tuple[float, ...]

    @classmethod
    def of(cls, model: "LanguageModel", layers: Sequence[int], medians: Sequence[float]) -> "Tap":
        """`medians` has an item for every layer of the model, up to the last one sampled."""
        return cls(
            model=model.name,
            revision=model.checkpoint.revision,
            dtype=model.dtype.name,
            layers=tuple(layers),
            median_norms=tuple(medians[layer] for layer in layers),
        )

    @classmethod
    def measure(
        cls, model: "LanguageModel", layers: Sequence[int], documents: Sequence[Tokens]
    ) -> "Tap":
        """With the medians of the start of a corpus."""
        enough = np.searchsorted(np.cumsum([len(ids) for ids in documents]), sinks.MEDIAN_TOKENS)
        start = documents[: int(enough) + 1]
        chunk = next(model.pack(start, sum(map(len, start))))
        medians = []
        for _, h in model.stream(chunk, layers[-1]):
            norms = np.asarray(sinks.token_norms(h))
            medians.append(sinks.median_norm(norms[chunk.real]))
        return cls.of(model, layers, medians)

    def read(
        self, model: "LanguageModel", chunk: Chunk, dtype: DTypeLike = jnp.float32
    ) -> tuple[Float[np.ndarray, "slots L d"], Bool[np.ndarray, "slots"]]:
        """The sampled layers of a chunk, and which tokens are ordinary at all of them."""
        return jax.device_get(self.read_on_devices(model, chunk, dtype))

    def read_on_devices(
        self,
        model: "LanguageModel",
        chunk: Chunk,
        dtype: DTypeLike,
        check: "FiniteCheck | None" = None,
    ) -> tuple[Float[Array, "slots L d"], Bool[Array, "slots"]]:
        """The same, left where the model ran. With a `check`, the host does not wait for it."""
        if self.layers[-1] > model.architecture.blocks:
            raise InputError(f"{model.name} has no layer {self.layers[-1]}")
        kept: list[Float[Array, "slots d"]] = []
        left_out = model.forward.shard(~chunk.real | model.first_or_special(chunk))
        for layer, h in model.stream(chunk, self.layers[-1], check=check):
            if layer in self.layers:
                median = model.forward.constant(self.median_norms[len(kept)])
                h, left_out = _keep(h, left_out, median, dtype)
                kept.append(h)
        return model.forward.shard(_stack(kept)), model.forward.shard(~left_out)


@functools.partial(jax.jit, static_argnames="dtype")
def _keep(
    h: Float[Array, "slots d"],
    left_out: Bool[Array, "slots"],
    median: Float[Array, ""],
    dtype: DTypeLike,
) -> tuple[Float[Array, "slots d"], Bool[Array, "slots"]]:
    """A layer as it is stored, and the tokens that are left out once its sinks are too."""
    return h.astype(dtype), ~sinks.find_ordinary(h, median, left_out)


@jax.jit
def _stack(layers: list[Float[Array, "slots d"]]) -> Float[Array, "slots L d"]:
    """In one copy, where `jnp.stack` alone makes two."""
    return jnp.stack(layers, axis=1)
