"""The settings that say when a feature is present, and which rules are counted."""

from typing import Literal

from pydantic import Field

from latent_jax.settings import Settings

PREMISES = (1, 2)


class LevelSettings(Settings):
    section = "rules"

    level: Literal["layers", "tokens"] = "layers"
    """What a feature's level in a document counts: the layers, or the tokens, at which it passes
    the threshold."""
    threshold: float = Field(0.3, ge=0, le=1e9)
    """How strongly a feature must fire for the paper's level to count a layer or token: its T.
    It moves SAL, but not the score."""


class RuleSettings(Settings):
    section = "rules"

    min_support: int = Field(30, ge=1)
    """In how many documents a rule's premises must hold for it to be counted."""
    smoothing: float = Field(1.0, ge=0, le=1e6)
    """Draws the confidence of rarely seen rules towards one half: the paper's β."""
