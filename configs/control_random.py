"""A control: another config with the model's weights drawn at random.

    latent-jax sal --config=control_random[:CONFIG[:ARG]] --workdir=runs/random
    latent-jax compare runs/first runs/random --workdir=runs/controls

A figure that an untrained model also reaches measures the corpus and the judge. Such a model cannot
write traces, so the corpus's own solutions stand in. It needs what CONFIG needs.
"""

from ml_collections import ConfigDict

from latent_jax.config import load_config


def get_config(base: str = "default") -> ConfigDict:
    config = load_config(base)
    config.model.random_weights = True
    config.traces.generate = False
    return config
