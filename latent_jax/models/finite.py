"""Finds the first layer with non-finite activations, without a wait for the device at each."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from latent_jax.errors import InputError


class FiniteCheck:
    """Notes on the device whether each layer is finite. Only `confirm` waits for the answers."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._layers: list[int] = []
        self._finite: list[Bool[Array, ""]] = []

    def note(self, layer: int, h: Float[Array, "slots d"]) -> None:
        self._layers.append(layer)
        self._finite.append(_all_finite(h))

    def confirm(self) -> None:
        """Raises an error that names the first layer, of those noted, that was not finite."""
        for layer, finite in zip(self._layers, jax.device_get(self._finite), strict=True):
            if not finite:
                raise InputError(f"{self._model} gives non-finite activations at layer {layer}")
        self._layers.clear()
        self._finite.clear()


@jax.jit
def _all_finite(h: Float[Array, "slots d"]) -> Bool[Array, ""]:
    return jnp.isfinite(h).all()
