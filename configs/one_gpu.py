"""One GPU of 40 GB or more: the paper's crosscoder, on a sixth of its tokens.

    latent-jax audit --config=one_gpu[:MODEL] --workdir=runs/gpu

It needs the Hub for the corpora, 32 GB of host memory and 150 GB of disk. The judge runs on the
same GPU. A 7B model needs 80 GB, and XLA_PYTHON_CLIENT_MEM_FRACTION=0.9 in the environment to keep
its shuffle buffer on the card. It has not run on a real GPU.
"""

from ml_collections import ConfigDict

from latent_jax.configs import soundness_paper


def get_config(model: str = "Qwen/Qwen2.5-1.5B") -> ConfigDict:
    config = soundness_paper.get_config(model)
    config.traces.generate = False
    config.traces.max_documents = 32_000
    config.crosscoder.steps = 3000
    config.crosscoder.batch_tokens = 16_384
    config.crosscoder.learning_rate = 4e-4
    config.crosscoder.buffer_tokens = 2**18
    config.features.max_explained = 4096
    config.judge.model = "Qwen/Qwen2.5-7B-Instruct"
    config.judge.batch = False
    config.judge.budget_requests = None
    config.baselines.problems = 256
    return config
