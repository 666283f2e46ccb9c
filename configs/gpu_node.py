"""A node of eight 80 GB GPUs: the soundness paper's scale, with a judge that runs on the node.

    latent-jax audit --config=gpu_node[:MODEL] --workdir=runs/node

One process uses all eight. It needs the Hub for the corpora, 256 GB of host memory and 500 GB of
disk. For several nodes, see experiments/launch/slurm.sh. It has not run on real GPUs.
"""

from ml_collections import ConfigDict

from latent_jax.configs import soundness_paper


def get_config(model: str = "Qwen/Qwen2.5-7B") -> ConfigDict:
    config = soundness_paper.get_config(model)
    config.traces.batch_size = 256
    config.baselines.batch_size = 256
    config.judge.model = "Qwen/Qwen2.5-32B-Instruct"
    config.judge.batch = False
    config.judge.budget_requests = None
    return config
