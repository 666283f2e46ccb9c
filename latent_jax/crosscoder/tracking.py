"""What a run remembers between steps, besides its weights, and the metrics that it reports."""

import dataclasses
from typing import Any

import numpy as np

from latent_jax.crosscoder import recipe
from latent_jax.crosscoder.loss import Sums
from latent_jax.crosscoder.settings import TrainSettings

_CURVE_POINTS = 500
_DEAD_WINDOW = 0.1

History = dict[str, dict[str, list[Any]]]


def summarise(sums: Sums) -> dict[str, Any]:
    """Metrics of a set of tokens. A feature is dead if it is active on none, at any layer."""
    error = np.asarray(sums.error)
    energy = np.asarray(sums.energy)
    fired = np.asarray(sums.fired)
    active = fired.sum(axis=1) / int(sums.tokens)
    return {
        "normalised_mse": float(error.sum() / energy.sum()),
        "normalised_mse_by_layer": (error / energy).tolist(),
        "active_per_layer": float(active.mean()),
        "active_by_layer": active.tolist(),
        "active_per_token": float(active.sum()),
        "dead_rate": float(np.mean(~fired.any(axis=0))),
        "tokens": int(sums.tokens),
    }


def mean_loss(sums: Sums, alpha: float) -> float:
    return (float(sums.error.sum()) + alpha * float(sums.penalty)) / int(sums.tokens)


@dataclasses.dataclass
class Tracker:
    """Plain values, so that a checkpoint stores them as JSON.

    Attributes:
        step: Updates made so far.
        full_alpha: α before warm-up is applied.
        last_active: For each feature, the last step whose batch made it active, or 0.
        history: Curves under `train` and `held_out`, each a dict of lists of one length.
    """

    step: int
    full_alpha: float
    last_active: list[int]
    history: History

    @classmethod
    def start(cls, settings: TrainSettings) -> "Tracker":
        return cls(
            step=0,
            full_alpha=settings.sparsity,
            last_active=[0] * settings.features,
            history={"train": {}, "held_out": {}},
        )

    def alpha(self, settings: TrainSettings) -> float:
        return self.full_alpha * recipe.warm_up(settings, self.step)

    def record(self, curve: str, settings: TrainSettings, sums: Sums, **replaced: float) -> None:
        """Adds a point for the present step to a curve."""
        alpha = self.alpha(settings)
        metrics = summarise(sums) | replaced
        point = {"step": self.step, "loss": mean_loss(sums, alpha), "alpha": alpha}
        names = ["normalised_mse", "active_per_layer", "active_per_token", "dead_rate"]
        if curve == "held_out":
            names += ["normalised_mse_by_layer", "active_by_layer"]
        point |= {name: metrics[name] for name in names}
        for name, value in point.items():
            self.history[curve].setdefault(name, []).append(value)

    def advance(self, settings: TrainSettings, sums: Sums) -> None:
        """Takes note of a training batch, and moves to the next step."""
        last_active = np.where(sums.fired.any(axis=0), self.step, self.last_active)
        self.last_active = last_active.tolist()
        if self.step % max(1, settings.steps // _CURVE_POINTS) == 0:
            dead = self.step - last_active >= _DEAD_WINDOW * settings.steps
            self.record("train", settings, sums, dead_rate=float(dead.mean()))
        active = summarise(sums)["active_per_layer"]
        self.full_alpha = recipe.steer(settings, self.step, self.full_alpha, active)
        self.step += 1
