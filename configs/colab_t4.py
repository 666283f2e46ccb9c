"""A free Colab: one T4 GPU of 16 GB, 12 GB of memory and about 70 GB of disk.

    latent-jax audit --config=colab_t4[:MODEL] --workdir=runs/t4

A T4 has no bfloat16, so models run in float32, and one of over 2B parameters is streamed a block at
a time. It needs the Hub for GSM8K and MATH, and about 30 GB of disk. It has not run on a real T4.
"""

from ml_collections import ConfigDict

from latent_jax.configs import default


def get_config(model: str = "Qwen/Qwen2.5-0.5B") -> ConfigDict:
    config = default.get_config()
    config.model.name = model
    config.data.mix = ("openai/gsm8k", "EleutherAI/hendrycks_math")
    config.data.max_documents = 1000
    config.data.max_length = 512

    config.crosscoder.features = 8192
    config.crosscoder.steps = 1000
    config.crosscoder.batch_tokens = 2048
    config.crosscoder.target_active = 25.0
    config.features.max_explained = 2048

    config.judge.model = "Qwen/Qwen2.5-1.5B-Instruct"
    config.judge.rules = 1000

    config.score.max_new_tokens = 128
    config.baselines.documents = 500
    config.baselines.problems = 64
    config.baselines.max_new_tokens = 384
    return config
