"""The config behind docs/results.md: both papers at a size that two CPU cores manage.

    python experiments/soundness_figures.py --command=audit --config=experiments/small_models.py \
        --config.data.mix=gsm8k_train.jsonl,math500.jsonl --config.judge.model=NAME \
        --config.data.stratify=subject \
        --models HuggingFaceTB/SmolLM2-135M openai-community/gpt2 --workdir=runs/small

docs/results.md uses its geometry and its features. It pauses for each trip of batch files.
"""

from ml_collections import ConfigDict

from latent_jax.configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.data.mix = ("openai/gsm8k", "HuggingFaceH4/MATH-500")
    config.data.stratify = ("subject",)
    config.data.max_documents = 500
    config.data.max_length = 320

    config.crosscoder.layers = 7  # All that distilgpt2 has
    config.crosscoder.steps = 500
    config.crosscoder.target_active = 20.0
    config.features.explainer = "oracle"
    config.features.max_explained = 200

    config.judge.batch = True
    config.judge.rules = config.judge.max_rules
    return config
