"""The settings that tell one decoder from another."""

import dataclasses

import numpy as np

_NO_WINDOW = np.iinfo(np.int32).max


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Sizes and options of the decoder. The defaults are Llama's."""

    family: str
    vocabulary: int
    width: int
    blocks: int
    heads: int
    kv_heads: int
    head_size: int
    hidden: int
    """Width of the MLP, or of one expert."""
    context: int
    norm_epsilon: float
    query_scale: float
    tied_head: bool
    activation: str = "silu"
    rope_frequencies: tuple[float, ...] = dataclasses.field(default=(), repr=False)
    """Radians per position. With none, positions are learned."""
    windows: tuple[int | None, ...] = ()
    """How many positions each block sees. With none, every block sees everything."""
    layer_norm: bool = False
    """Centre and add a bias, in place of RMS normalisation."""
    norm_offset: float = 0.0
    output_norms: bool = False
    """Normalise what attention and the MLP add to the stream."""
    qk_norms: bool = False
    gated: bool = True
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False
    embedding_scale: float = 1.0
    score_cap: float | None = None
    logit_cap: float | None = None
    experts: int = 0
    experts_per_token: int = 0
    renormalise_experts: bool = False

    def window(self, block: int) -> int:
        """How many positions, its own included, a token attends to in a block."""
        window = self.windows[block] if self.windows else None
        return window or _NO_WINDOW
