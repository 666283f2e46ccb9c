"""The geometry analyses: one module each, with its settings, result, claims and figure.

`analysis` declares one, here or in a file of your own.
"""

from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import STUDY, Study, attempt

__all__ = ["STUDY", "Group", "Study", "analysis", "attempt"]
