"""Tensors that are still on disk, and ways to rearrange them without reading them."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float, Shaped


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A tensor that is still on disk."""

    shape: tuple[int, ...]
    read: Callable[[], Float[np.ndarray, "..."]]

    def then(self, change: Callable[[np.ndarray], np.ndarray]) -> "Tensor":
        """This tensor seen through `change`, which only rearranges or selects its entries."""
        stand_in = np.broadcast_to(np.int8(0), self.shape)  # It takes no memory.
        return Tensor(change(stand_in).shape, lambda: change(self.read()))


Tensors = Mapping[str, Tensor]
"""The tensors of a checkpoint, by name."""


def stack(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors of one shape, along a new first axis."""
    shape = (len(tensors), *tensors[0].shape)
    return Tensor(shape, lambda: np.stack([tensor.read() for tensor in tensors]))


def split_fused(tensors: Tensors, fused: str, parts: Sequence[str]) -> Tensors:
    """The tensors, with each one of the module `fused` cut by rows into equal `parts`."""

    def cut(index: int, whole: Shaped[np.ndarray, "rows ..."]) -> Shaped[np.ndarray, "part ..."]:
        return np.array_split(whole, len(parts))[index]

    split = {name: tensor for name, tensor in tensors.items() if f".{fused}." not in name}
    for name in tensors.keys() - split.keys():
        for index, part in enumerate(parts):
            split[name.replace(fused, part)] = tensors[name].then(functools.partial(cut, index))
    return split
