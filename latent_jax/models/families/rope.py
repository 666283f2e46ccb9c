"""Rotary positions (RoPE): a config's settings for them, and the frequencies that follow."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError

Frequencies = Float[np.ndarray, "pairs"]
"""Radians per position, for each pair of a head's coordinates."""


def rope_settings(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """The RoPE section of a `config.json`, in its old or new spelling, if we implement it."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, Mapping):
        raise InputError(f"the model's RoPE settings are not valid: {rope!r}")
    scaling = _scaling_name(rope)
    if not isinstance(scaling, str) or scaling not in _SCALINGS:
        raise InputError(f"the model's RoPE scaling {scaling!r} is not implemented")
    return rope


def rope_theta_is_required(config: Mapping[str, Any]) -> bool:
    """Whether a config is too recent to predate that key, whatever its family."""
    return bool(config.get("rope_parameters")) or _scaling_name(rope_settings(config)) == "llama3"


def rope_frequencies(rope: Mapping[str, Any], head_size: int) -> tuple[float, ...]:
    """theta^(-2i / head_size) for each pair i, scaled as transformers' `rope_parameters` say."""
    # In float32, as the models were trained: the rounding shows at distant positions.
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
    frequencies = 1 / (float(rope["rope_theta"]) ** exponents.astype(float)).astype(np.float32)
    scale = _SCALINGS[rope["rope_type"]]
    return tuple(scale(frequencies, rope).tolist())


def _scaling_name(rope: Mapping[str, Any]) -> Any:
    return rope.get("rope_type", rope.get("type", "default"))


def _unscaled(frequencies: Frequencies, rope: Mapping[str, Any]) -> Frequencies:
    return frequencies


def _linear(frequencies: Frequencies, rope: Mapping[str, Any]) -> Frequencies:
    return frequencies / rope["factor"]


def _llama3(frequencies: Frequencies, rope: Mapping[str, Any]) -> Frequencies:
    """Slow frequencies are slowed further, fast ones kept, and the rest blended."""
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    low = rope["low_freq_factor"]
    high = rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return frequencies * (kept + (1 - kept) / rope["factor"])


_SCALINGS: dict[str, Callable[[Frequencies, Mapping[str, Any]], Frequencies]] = {
    "default": _unscaled,
    "linear": _linear,
    "llama3": _llama3,
}
