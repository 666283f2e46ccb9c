"""What `make demo` audits: the default run at about half its size.

    latent-jax audit --config=demo --workdir=runs/demo

It takes about two minutes on two cores, and 1 GB of disk.
"""

from ml_collections import ConfigDict

from latent_jax.configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.data.max_documents = 200
    config.crosscoder.features = 1024
    config.crosscoder.steps = 200
    config.score.max_new_tokens = 32
    config.baselines.problems = 8
    config.judge.rules = 100
    return config
