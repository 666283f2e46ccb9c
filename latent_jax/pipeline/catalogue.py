"""Importing this declares the built-in stages, and with them every setting."""

from latent_jax.analyses import builtin, metrics  # noqa: F401
from latent_jax.pipeline.stage import STAGES, commands
from latent_jax.pipeline.stages import scoring  # noqa: F401

__all__ = ["STAGES", "commands"]
