"""The setting that says how well a description must hold where its feature counts as present."""

from pydantic import Field

from latent_jax.settings import Settings


class PresenceSettings(Settings):
    section = "features"

    precision: float = Field(0.9, ge=0, le=0.99)
    """Each feature's threshold is set where its description holds for less than this share of the
    tokens. A feature that then falls well short of it on fresh spans takes no part in rules."""
