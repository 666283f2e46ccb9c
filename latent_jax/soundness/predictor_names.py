"""What may predict a model's accuracy after reinforcement learning."""

PREDICTORS = {
    "score": "the score",
    "sal": "SAL",
    "loss": "loss",
    "bits_per_byte": "bits a byte",
    "pass_at_1": "pass@1",
    "pass_at_k": "pass@k",
    "before": "accuracy before RL",
}
"""Each one's key in results, and its name in a sentence."""
