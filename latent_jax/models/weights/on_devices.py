"""Puts weights on the devices: all at once if they fit, and otherwise a block at a time."""

import functools
from collections.abc import Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding

from latent_jax.models import sharding
from latent_jax.models.parameters import Params, Parts
from latent_jax.models.tensors import Tensor
from latent_jax.models.weights.heap import return_large_buffers


class Weights:
    """The parameters of a checkpoint on a mesh, each read when it is first needed."""

    def __init__(self, tensors: Parts, dtype: np.dtype, mesh: Mesh, streamed: bool) -> None:
        self._tensors = tensors
        self._dtype = dtype
        self._mesh = mesh
        self.streamed = streamed
        self._resident: dict[int, Params] = {}
        if streamed:
            return_large_buffers()

    @functools.cached_property
    def embedding(self) -> Params:
        """As stored: only the rows that are looked up need converting."""
        return self._load(self._tensors.embedding, convert=False)

    @functools.cached_property
    def head(self) -> Params:
        return self._load(self._tensors.head)

    def blocks(self, start: int, stop: int) -> Iterator[Params]:
        """The parameters of blocks `start` to `stop - 1`, which load while earlier ones are in use.

        Streamed weights are only ever one block ahead.
        """
        ahead = 1 if self.streamed else stop
        coming: dict[int, Future[Params]] = {}
        pool = ThreadPoolExecutor(1)
        try:
            for index in range(start, stop):
                params = coming.pop(index).result() if index in coming else self._block(index)
                for later in range(index + 1, min(index + ahead + 1, stop)):
                    if later not in self._resident and later not in coming:
                        coming[later] = pool.submit(self._block, later)
                yield params
        finally:
            pool.shutdown(cancel_futures=True)

    def release(self) -> None:
        """Frees the devices' memory. Weights that are needed again are read again."""
        self._resident.clear()
        # A cached property keeps its value in the instance, once it has one.
        vars(self).pop("embedding", None)
        vars(self).pop("head", None)

    def _block(self, index: int) -> Params:
        params = self._resident.get(index) or self._load(self._tensors.blocks[index])
        if not self.streamed:
            self._resident[index] = params
        return params

    def _load(self, tensors: Params, convert: bool = True) -> Params:
        def load(path: tuple[Hashable, ...], tensor: Tensor) -> jax.Array:
            spec = sharding.partition(path, tensor.shape, self._mesh)
            array = jax.device_put(tensor.read(), NamedSharding(self._mesh, spec))
            if convert:
                array = array.astype(self._dtype if array.ndim > 1 else jnp.float32)
            return array.block_until_ready()

        return dict(traverse_util.path_aware_map(load, tensors))
