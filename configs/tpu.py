"""A TPU VM of eight chips with 16 GB each, such as a v5e-8.

    latent-jax audit --config=tpu[:MODEL] --workdir=runs/tpu

It needs the Hub for the corpora, 128 GB of host memory and 300 GB of disk, and pauses for batch
files. For several hosts, see experiments/launch/tpu_vm.sh. It has not run on a real TPU.
"""

from ml_collections import ConfigDict

from latent_jax.configs import soundness_paper


def get_config(model: str = "Qwen/Qwen2.5-1.5B") -> ConfigDict:
    config = soundness_paper.get_config(model)
    config.model.dtype = "bfloat16"
    config.traces.batch_size = 256
    config.baselines.batch_size = 256
    config.crosscoder.batch_tokens = 2**16
    return config
