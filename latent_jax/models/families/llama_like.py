"""What the families that descend from Llama share: config keys, tensor names and GGUF keys."""

from typing import Any

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.families.family import Config, read_activation
from latent_jax.models.families.gguf_format import GgufOptions
from latent_jax.models.families.rope import rope_frequencies

# Llama's oldest configs have only these. They mean one key for each query, and a RoPE base of
# 10,000.
OLDEST_KEYS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
    "rms_norm_eps",
)
KEYS = (*OLDEST_KEYS, "num_key_value_heads", "rope_theta")

TENSOR_NAMES = {
    "tokens": "embed_tokens.weight",
    "norm": "norm",
    "logits": "lm_head",
    "attention_norm": "layers.{block}.input_layernorm",
    "query": "layers.{block}.self_attn.q_proj",
    "key": "layers.{block}.self_attn.k_proj",
    "value": "layers.{block}.self_attn.v_proj",
    "output": "layers.{block}.self_attn.o_proj",
    "query_norm": "layers.{block}.self_attn.q_norm",
    "key_norm": "layers.{block}.self_attn.k_norm",
    "mlp_norm": "layers.{block}.post_attention_layernorm",
    "mlp.gate": "layers.{block}.mlp.gate_proj",
    "mlp.up": "layers.{block}.mlp.up_proj",
    "mlp.down": "layers.{block}.mlp.down_proj",
}


def architecture(config: Config, activation: str) -> Architecture:
    """Rotary positions, RMS norms and a gated MLP, with no biases and no windows."""
    # Only some config classes have this attribute.
    head_size = getattr(config, "head_dim", None)
    if not head_size:
        head_size = config.hidden_size // config.num_attention_heads
    return Architecture(
        family=config.model_type,
        vocabulary=config.vocab_size,
        width=config.hidden_size,
        blocks=config.num_hidden_layers,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_size=head_size,
        hidden=config.intermediate_size,
        context=config.max_position_embeddings,
        norm_epsilon=config.rms_norm_eps,
        query_scale=head_size**-0.5,
        tied_head=config.tie_word_embeddings,
        activation=read_activation(activation),
        rope_frequencies=rope_frequencies(config.rope_parameters, head_size),
    )


def windows(config: Config) -> tuple[int | None, ...]:
    """How many positions each block sees. In a config without `layer_types`, all blocks slide."""
    layer_types = getattr(config, "layer_types", None)
    if not layer_types:
        return (config.sliding_window,) * config.num_hidden_layers
    window_of = {"full_attention": None, "sliding_attention": config.sliding_window}
    if unknown := set(layer_types) - window_of.keys():
        raise InputError(f"the model's layer type {min(unknown)!r} is not implemented")
    return tuple(window_of[layer_type] for layer_type in layer_types)


def gguf_config(options: GgufOptions) -> dict[str, Any]:
    """The keys of a GGUF file as `config.json` spells them."""
    width = options["embedding_length"]
    heads = options["attention.head_count"]
    if not isinstance(heads, int) or heads < 1:
        raise InputError(
            f"the model's option {options.prefix}attention.head_count={heads!r} is not valid"
        )
    return {
        "hidden_size": width,
        "num_hidden_layers": options["block_count"],
        "num_attention_heads": heads,
        "num_key_value_heads": options.get("attention.head_count_kv", heads),
        "head_dim": options.get("attention.key_length", width // heads),
        "intermediate_size": options["feed_forward_length"],
        "max_position_embeddings": options["context_length"],
        "rms_norm_eps": options["attention.layer_norm_rms_epsilon"],
        "rope_parameters": _gguf_rope_parameters(options),
    }


def _gguf_rope_parameters(options: GgufOptions) -> dict[str, Any]:
    theta = options.get("rope.freq_base", 10000.0)
    scaling = options.get("rope.scaling.type", "linear")
    # The factor has a new key and an old one. In both, 0 means that it is not set.
    factor = options.get("rope.scaling.factor", 0) or options.get("rope.scale_linear", 0) or 1.0
    if scaling == "none":
        return {"rope_theta": theta}
    return {"rope_theta": theta, "rope_type": scaling, "factor": factor}
