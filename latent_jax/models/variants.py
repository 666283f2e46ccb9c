"""The same model with other weights, for controls. Each tensor is changed as it is read."""

import dataclasses
import zlib
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float

from latent_jax.models.model import LanguageModel
from latent_jax.models.parameters import Parts
from latent_jax.models.tensors import Tensor

_INITIAL_SCALE = 0.02  # What all these families were initialised with.

Matrices = Float[np.ndarray, "... out in"]


def with_random_weights(model: LanguageModel, seed: int = 0) -> LanguageModel:
    """The model before training: Gaussian matrices, no biases, and norms that scale by 1."""

    def draw(name: str, tensor: Tensor) -> Float[np.ndarray, "..."]:
        if len(tensor.shape) > 1:
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            return _INITIAL_SCALE * rng.standard_normal(tensor.shape, np.float32)
        if name.endswith("bias"):
            return np.zeros(tensor.shape, np.float32)
        return np.full(tensor.shape, 1 - model.architecture.norm_offset, np.float32)

    return _variant(model, f"random-{seed}", draw)


def with_block_matrices(
    model: LanguageModel, label: str, change: Callable[[Matrices], Matrices]
) -> LanguageModel:
    """The model with `change` applied to every matrix of its blocks, given as [..., out, in]."""

    def read(name: str, tensor: Tensor) -> Float[np.ndarray, "..."]:
        if name.startswith("blocks") and len(tensor.shape) > 1:
            return change(tensor.read().astype(np.float32))
        return tensor.read()

    return _variant(model, label, read)


def with_noisy_embedding(model: LanguageModel, share: float, seed: int = 0) -> LanguageModel:
    """The model with each token's embedding moved by `share` of its length, at random."""

    def read(name: str, tensor: Tensor) -> Float[np.ndarray, "..."]:
        if name != "embedding/tokens":
            return tensor.read()
        table = tensor.read().astype(np.float32)
        noise = np.random.default_rng(seed).standard_normal(table.shape, np.float32)
        root_mean_square = np.sqrt(np.einsum("vd,vd->v", table, table) / table.shape[1])
        noise *= share * root_mean_square[:, None]
        return np.add(table, noise, out=noise)

    return _variant(model, f"noisy-{share}-{seed}", read)


def _variant(
    model: LanguageModel, label: str, read: Callable[[str, Tensor], np.ndarray]
) -> LanguageModel:
    """`read` gives each parameter's values, from its path (`blocks/0/key/bias`) and its tensor."""

    def replace(path: jax.tree_util.KeyPath, tensor: Tensor) -> Tensor:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return Tensor(tensor.shape, lambda: read(name, tensor))

    checkpoint = dataclasses.replace(
        model.checkpoint,
        revision=f"{model.checkpoint.revision}+{label}",
        tensors=Parts(**jax.tree.map_with_path(replace, vars(model.checkpoint.tensors))),
        load_tokenizer=lambda: model.tokenizer,
    )
    return LanguageModel(checkpoint, model.dtype, model.weights.streamed, model.mesh.shape["model"])
