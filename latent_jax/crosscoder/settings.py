"""The settings of a crosscoder: what it reads, how it is trained, and its features' spans."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from latent_jax.settings import Settings, Trait

# A run's config gives these four smaller defaults than the paper's.
_Features = Annotated[
    int, Field(ge=1, le=2**22, description="The size of the dictionary: the paper's C.")
]
_Steps = Annotated[int, Field(ge=1, description="Updates of the optimiser.")]
_BatchTokens = Annotated[int, Field(ge=1, description="Tokens in each update.")]
_LearningRate = Annotated[
    float, Field(gt=0, description="AdamW's rate, which falls to 0 over the last 20% of steps.")
]


class TrainSettings(Settings):
    """The defaults are those of the soundness paper's Appendix C."""

    features: _Features = 2**15
    steps: _Steps = 5_000
    batch_tokens: _BatchTokens = 60_000
    learning_rate: _LearningRate = 2e-4

    sparsity: float = Field(5e-3, ge=0)
    """The weight α of the penalty on active features. It rises over the first 20% of steps."""
    target_active: float | None = Field(None, gt=0)
    """Steers α, from `sparsity`, until this many features are active at a token and layer."""
    decoder: Literal["target", "source"] = "target"
    """Whose decoder columns rebuild a layer: its own, or those of the layer where a feature
    fired, as the paper prints it."""
    bias: bool = True
    """Whether the encoder has a bias."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's decay, on the encoder and decoder matrices."""
    held_out_fraction: float = Field(0.05, gt=0, lt=1)
    """The share of documents that is kept out of training, for the metrics."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the operands of every product. `auto` is bfloat16 where the device has it. Sums, weights
    and moments are always float32."""
    seed: int = Field(0, ge=0)
    """Fixes the first weights, the held-out documents and the batches."""

    @model_validator(mode="after")
    def _check_steering(self) -> Self:
        if self.target_active and self.target_active >= self.features:
            raise ValueError("the crosscoder's target_active must be under its number of features")
        if self.target_active and not self.sparsity:
            raise ValueError("the crosscoder's sparsity must be positive if target_active is set")
        return self


class ConfiguredTraining(TrainSettings):
    """The same settings in a run's config, at a size that suits a CPU."""

    section = "crosscoder"

    features: _Features = 2048
    steps: _Steps = 400
    batch_tokens: _BatchTokens = 512
    learning_rate: _LearningRate = 1e-3

    seed: int | None = Field(None, ge=0)  # type: ignore[assignment]
    """Fixes the first weights, the held-out documents and the batches. Unset, the run's `seed`."""


class LayerSettings(Settings):
    section = "crosscoder"

    layers: int = Field(8, ge=2, le=127)
    """How many layers the crosscoder reads, spaced evenly. All, if the model has no more."""


def sampled_layers(blocks: int, count: int) -> list[int]:
    """Layers spaced evenly from 0 to the last: all of them, if the model has no more than `count`.

    >>> sampled_layers(28, 8)
    [0, 4, 8, 12, 16, 20, 24, 28]
    """
    return sorted({round(layer) for layer in np.linspace(0, blocks, count).tolist()})


class Checkpointing(Settings):
    section = "crosscoder"

    checkpoint_every: Annotated[int, Trait.OPERATIONAL] = Field(200, ge=1)
    """Steps between checkpoints, from which stopped training resumes."""


class Supply(Settings):
    section = "crosscoder"

    source: Literal["auto", "disk", "model"] = "auto"
    """Whether training reads stored activations, or runs the model as it goes. `auto` stores
    them if a later stage needs them anyway, or if training reuses them and they fit."""
    cache_gigabytes: float = Field(50.0, ge=0)
    """The most disk that `auto` gives to activations that only training reads."""


class Buffer(Settings):
    section = "crosscoder"

    buffer_tokens: int = Field(2**18, ge=1)
    """How many tokens are shuffled together, when training runs the model as it goes."""


class SpanSettings(Settings):
    section = "features"

    span_tokens: int = Field(16, ge=1, le=1024)
    """How many tokens of context are shown with each of a feature's strongest tokens."""
