"""The soundness paper's protocol, at its full size.

    latent-jax sal --config=soundness_paper:MODEL --workdir=runs/MODEL

It fits one 80 GB GPU. A 7B model needs XLA_PYTHON_CLIENT_MEM_FRACTION=0.9 in the environment,
256 GB of host memory, where its shuffle buffer then lies, and 400 GB of disk.
The corpora come from the Hub. The run pauses for batch files, up to 140,000 requests in all;
with --config.judge.batch=false --config.judge.url=URL it asks a server. It has not been run.
"""

from ml_collections import ConfigDict

from latent_jax.configs import default

MATH = "EleutherAI/hendrycks_math"


def get_config(model: str = "Qwen/Qwen2.5-7B") -> ConfigDict:
    config = default.get_config()
    config.model.name = model

    config.data.path = MATH
    config.data.stratify = ("type", "level")
    config.data.max_documents = 3267

    config.traces.mix = (MATH, "openai/gsm8k", "AI-MO/NuminaMath-CoT")
    config.traces.stratify = ("type", "source")
    config.traces.max_documents = 128_000
    config.traces.generate = True
    config.spans.max_documents = 600  # About the paper's 128,000 tokens

    config.crosscoder.features = 2**15
    config.crosscoder.steps = 5000
    config.crosscoder.batch_tokens = 60_000
    config.crosscoder.learning_rate = 2e-4
    config.crosscoder.held_out_fraction = 0.005
    config.crosscoder.buffer_tokens = 2**20
    config.features.explainer = "oracle"

    config.judge.model = "deepseek-ai/DeepSeek-R1"
    config.judge.batch = True
    config.judge.budget_requests = 160_000
    config.judge.rules = 2000

    config.score.max_new_tokens = 256
    config.score.batch_size = 32
    config.baselines.documents = 3267
    config.baselines.problems = 500
    config.baselines.samples = 8
    config.baselines.max_new_tokens = 1024
    return config
