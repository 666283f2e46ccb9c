"""The settings of the baselines."""

from typing import Annotated

from pydantic import Field

from latent_jax.settings import Settings, Trait


class BaselineSettings(Settings):
    section = "baselines"

    documents: int = Field(24, ge=1)
    """How many documents the loss is measured on."""
    problems: int = Field(16, ge=0)
    """How many problems the model tries, of those whose solution states an answer."""
    samples: int = Field(4, ge=1, le=2**16)
    """How many times it tries each: the k of pass@k."""
    temperature: float = Field(0.7, ge=0)
    """How freely tokens are sampled. 0 always takes the likeliest."""
    top_p: float = Field(0.95, gt=0, le=1)
    """Sampling keeps to the fewest top tokens that have this much probability."""
    max_new_tokens: int | None = Field(None, ge=1, le=2**20)
    """The most tokens in an attempt. Unset, a little over those of the longest solution."""
    batch_size: Annotated[int, Trait.OPERATIONAL] = Field(64, ge=1, le=2**16)
    """How many attempts are written at once."""
