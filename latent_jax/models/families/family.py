"""What a family declares, and the checks that the config of every family goes through."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from latent_jax.errors import InputError, first_line
from latent_jax.models.architecture import Architecture
from latent_jax.models.families.gguf_format import GgufFormat
from latent_jax.models.families.rope import rope_settings, rope_theta_is_required
from latent_jax.models.tensors import Tensors

Config = Any
"""transformers' config object, whose attributes differ from one family to the next."""

# Options that change the computation, with the one value that we implement.
FIXED_OPTIONS = {
    "add_cross_attention": False,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "partial_rotary_factor": 1.0,
    "quantization_config": None,
    "rope_interleaved": False,
    "scale_attn_by_inverse_layer_idx": False,
    "use_bidirectional_attention": False,
}

# transformers' name for an activation, and ours.
_ACTIVATIONS = {
    "silu": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}


def _as_stored(architecture: Architecture, tensors: Tensors) -> Tensors:
    return tensors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """How the checkpoints of one `model_type` map onto the decoder. The defaults are Llama's.

    Attributes:
        name: The config's `model_type`.
        required_keys: Positive numbers that the config must state. For a missing one,
            transformers would silently take the value of some other model.
        required_switches: As `required_keys`, but null or false turns the feature off.
        key_aliases: Another spelling of a required key, and the key.
        fixed_options: Options that are refused unless they have this value.
        architecture: From the checked config to the decoder's sizes and options.
        tensor_names: The start of each parameter's path, and the start of its tensor's name.
            `{block}` is the block's index. Tensors with an `{expert}` are stacked along it.
        tensor_prefix: What some checkpoints put before those names.
        buffers: How the names end of constants that older checkpoints store beside the weights.
        rearrange: From the stored tensors to those of `tensor_names`, with matrices as [out, in].
        gguf: How llama.cpp stores the family, if it has a name of its own there.
    """

    name: str
    required_keys: tuple[str, ...]
    required_switches: tuple[str, ...] = ()
    key_aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fixed_options: Mapping[str, Any] = dataclasses.field(default_factory=FIXED_OPTIONS.copy)
    architecture: Callable[[Config], Architecture]
    tensor_names: Mapping[str, str]
    tensor_prefix: str = "model."
    buffers: tuple[str, ...] = ("rotary_emb.inv_freq",)
    rearrange: Callable[[Architecture, Tensors], Tensors] = _as_stored
    gguf: GgufFormat | None = None

    def read_config(self, config: Mapping[str, Any]) -> Architecture:
        """The architecture that a `config.json` of this family describes."""
        self._check_keys(config)
        architecture = self.architecture(_parse(config))
        _check_sizes(architecture)
        return architecture

    def _check_keys(self, config: Mapping[str, Any]) -> None:
        values = {**config, **rope_settings(config)}
        for alias, key in self.key_aliases.items():
            if alias in values:
                values[key] = values[alias]

        for option, implemented in self.fixed_options.items():
            value = values.get(option)
            if value not in (None, implemented):
                raise InputError(f"the model's option {option}={value!r} is not implemented")

        required = [*self.required_keys, *self.required_switches]
        if rope_theta_is_required(config):
            required.append("rope_theta")
        for key in required:
            if key not in values:
                raise InputError(f"the model's config lacks {key}")
            value = values[key]
            positive = isinstance(value, int | float) and value > 0
            switched_off = key in self.required_switches and (value is None or value is False)
            if not positive and not switched_off:
                raise InputError(f"the model's {key} must be a positive number, not {value!r}")


def read_activation(name: str) -> str:
    """Our name for an activation that a config names."""
    if name not in _ACTIVATIONS:
        raise InputError(f"the model's activation {name!r} is not implemented")
    return _ACTIVATIONS[name]


def _parse(config: Mapping[str, Any]) -> Config:
    from transformers import AutoConfig  # It knows each family's defaults and renamed keys.

    try:
        return AutoConfig.for_model(**copy.deepcopy(dict(config)))  # It edits nested values.
    except Exception as error:  # Its validators raise many types.
        reason = first_line(error.__cause__ or error)
        raise InputError(f"the model's config is not valid: {reason}") from error


def _check_sizes(architecture: Architecture) -> None:
    heads = architecture.heads
    kv_heads = architecture.kv_heads
    if kv_heads < 1 or heads % kv_heads:
        raise InputError(f"the model's {heads} heads cannot share {kv_heads} key-value heads")
    chosen = architecture.experts_per_token
    if chosen > architecture.experts:
        raise InputError(f"the model cannot choose {chosen} of {architecture.experts} experts")
