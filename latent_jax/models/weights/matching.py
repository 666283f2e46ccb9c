"""Gives each parameter of the decoder its tensor in a checkpoint."""

from collections.abc import Mapping
from typing import Any

import jax
from flax import traverse_util

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.parameters import Params, Parts, parameter_shapes
from latent_jax.models.tensors import Tensor, Tensors, stack


def match_tensors(architecture: Architecture, tensors: Tensors, names: Mapping[str, str]) -> Parts:
    """The tensor of every parameter. A missing, misshapen or unused tensor is an error.

    `names` is the `tensor_names` of a `Family`, or of its `GgufFormat`.
    """
    unused = dict(tensors)
    if architecture.tied_head and names["tokens"] in unused:
        unused.setdefault(f"{names['logits']}.weight", unused[names["tokens"]])

    def take(name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in unused:
            raise InputError(f"the checkpoint lacks the tensor {name}")
        found = unused[name].shape
        if found != shape:
            raise InputError(f"the tensor {name} has shape {found}, but the config says {shape}")
        return unused.pop(name)

    def match(shapes: Params, block: int = 0) -> Params:
        def tensor_for(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> Tensor:
            template = name_template(path, names)
            if "{expert}" not in template:
                return take(template.format(block=block), leaf.shape)
            experts = [template.format(block=block, expert=index) for index in range(leaf.shape[0])]
            return stack([take(name, leaf.shape[1:]) for name in experts])

        return dict(traverse_util.path_aware_map(tensor_for, shapes))

    shapes = parameter_shapes(architecture)
    blocks = [match(block, index) for index, block in enumerate(shapes.blocks)]
    parts = Parts(match(shapes.embedding), blocks, match(shapes.head))
    if unused:
        raise InputError(f"the checkpoint has a tensor that we do not use: {min(unused)}")
    return parts


def name_template(path: tuple[str, ...], names: Mapping[str, str]) -> str:
    """A module's weight and bias share an entry in `names`. Any other parameter has its own."""
    *module, leaf = path
    if leaf in ("weight", "bias"):
        return f"{names['.'.join(module)]}.{leaf}"
    return names[".".join(path)]
