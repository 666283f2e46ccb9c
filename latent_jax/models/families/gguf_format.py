"""What a family declares about its GGUF files, and the names and keys that all of them share."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.tensors import Tensors

# llama.cpp gives a tensor the same name in every family.
GGUF_TENSOR_NAMES = {
    "tokens": "token_embd.weight",
    "positions": "position_embd.weight",
    "norm": "output_norm",
    "logits": "output",
    "attention_norm": "blk.{block}.attn_norm",
    "query": "blk.{block}.attn_q",
    "key": "blk.{block}.attn_k",
    "value": "blk.{block}.attn_v",
    "output": "blk.{block}.attn_output",
    "query_norm": "blk.{block}.attn_q_norm",
    "key_norm": "blk.{block}.attn_k_norm",
    "attention_output_norm": "blk.{block}.post_attention_norm",
    "mlp_norm": "blk.{block}.ffn_norm",
    "mlp.gate": "blk.{block}.ffn_gate",
    "mlp.up": "blk.{block}.ffn_up",
    "mlp.down": "blk.{block}.ffn_down",
    "mlp_output_norm": "blk.{block}.post_ffw_norm",
}

# Options that leave the computation as it is.
_HARMLESS = {
    "pooling_type",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "vocab_size",
}


class GgufOptions:
    """A file's keys under its architecture's name, such as `llama.block_count`, without that name.

    It notes which are read. One that is set but never read is not implemented.
    """

    def __init__(self, metadata: Mapping[str, Any], architecture_name: str) -> None:
        self.prefix = f"{architecture_name}."
        self._metadata = metadata
        self._read = set(_HARMLESS)

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._metadata[self.prefix + key]

    def get(self, key: str, default: Any) -> Any:
        return self[key] if self.prefix + key in self._metadata else default

    def require(self, key: str, value: Any) -> None:
        """Refuses a file that gives this key another value."""
        if self.get(key, value) != value:
            raise self._refusal(self.prefix + key)

    def refuse_unread(self) -> None:
        for key, value in self._metadata.items():
            unread = key.startswith(self.prefix) and key.removeprefix(self.prefix) not in self._read
            if unread and value:
                raise self._refusal(key)

    def _refusal(self, key: str) -> InputError:
        return InputError(f"the model's option {key}={self._metadata[key]!r} is not implemented")


def _no_conventions(
    architecture: Architecture, tensors: Tensors, options: GgufOptions
) -> tuple[Architecture, Tensors]:
    return architecture, tensors


@dataclasses.dataclass(frozen=True, kw_only=True)
class GgufFormat:
    """How llama.cpp stores a family.

    Attributes:
        name: The file's `general.architecture`.
        config: The file's keys as `config.json` spells them. Where one is optional, it gives
            llama.cpp's default. The vocabulary's size and a tied head follow from the tensors.
        tensor_names: As in `Family`.
        undo_conventions: Corrects the architecture of that config, and the tensors, for what
            llama.cpp does differently from transformers.
    """

    name: str
    config: Callable[[GgufOptions], dict[str, Any]]
    tensor_names: Mapping[str, str] = dataclasses.field(default_factory=GGUF_TENSOR_NAMES.copy)
    undo_conventions: Callable[
        [Architecture, Tensors, GgufOptions], tuple[Architecture, Tensors]
    ] = _no_conventions
