"""Opens folders that an earlier release wrote. Every step can be repeated after a kill.

Keys of the first release knew no versions. Its results are renamed and given records, as those
of version 1 of each stage. None is computed again, and none is deleted.
"""

from latent_jax.migrations.adoption import adopt_leftovers, upgrade
from latent_jax.migrations.memory import recognise_model, remembered

__all__ = ["adopt_leftovers", "recognise_model", "remembered", "upgrade"]
