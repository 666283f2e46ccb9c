"""The CPU quick start: a small model and corpus that two CPU cores audit in minutes.

    latent-jax audit --workdir=runs/demo

It needs 3 GB of disk. It is every setting's default, and every other config changes some of them.
docs/configuration.md explains each.
"""

from ml_collections import ConfigDict

from latent_jax.config import load_config


def get_config() -> ConfigDict:
    return load_config().unlock()
