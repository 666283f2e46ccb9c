"""The settings of SAL, the gate and the scaling law."""

import math
from typing import Annotated

from pydantic import Field

from latent_jax.settings import Settings, Trait


class GateSettings(Settings):
    section = "sal"

    threshold: float = Field(0.10, ge=0, le=math.log(3))
    """The threshold of the paper's gate on SAL. It is only shown, and decides no verdict."""
    table: Annotated[str | None, Trait.PATH] = None
    """A table of models' accuracies after reinforcement learning, to refit the scaling law on."""
    column: str | None = None
    """The column of that table that holds the accuracy."""
    before: Annotated[str | None, Trait.PATH] = None
    """A table of their accuracies before it, which `law` and `compare` set the score against."""
    target_accuracy: float | None = Field(None, ge=0.001, le=0.999)
    """Sets the threshold of the law's own predictor, the score or SAL, to where it predicts this
    accuracy, a fraction."""


class ScoreGate(Settings):
    section = "score"

    threshold: float = Field(0.5, ge=-10, le=10)
    """The score that a model must reach to pass. 1 is the corpus's own text, and 0 is chance."""


class Controls(Settings):
    section = "score"

    controls: bool = False
    """Also measures an untrained twin of the model, and the model with a second seed of the
    crosscoder. That takes three times the work and the labels."""


class Bins(Settings):
    section = "sal"

    bins: int = Field(20, ge=2, le=1000)
    """How many equal bins the histograms of confidence have."""
