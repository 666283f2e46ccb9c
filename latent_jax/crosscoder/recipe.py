"""The optimiser and schedules of the soundness paper's Appendix C, and the steering of α."""

import math

import optax

from latent_jax.crosscoder.dictionary import Weights
from latent_jax.crosscoder.settings import TrainSettings

_RAMP = 0.2


def learning_rate(settings: TrainSettings) -> optax.Schedule:
    """Constant, then falling linearly towards 0 over the last 20% of steps."""
    ramp = math.ceil(_RAMP * settings.steps)
    return optax.linear_schedule(settings.learning_rate, 0.0, ramp, settings.steps - ramp)


def make_optimiser(settings: TrainSettings) -> optax.GradientTransformation:
    return optax.adamw(
        learning_rate(settings),
        b1=0.9,
        b2=0.999,
        eps=6.25e-10,
        weight_decay=settings.weight_decay,
        mask=Weights(encoder=True, bias=False, decoder=True),  # type: ignore[arg-type]
    )


def warm_up(settings: TrainSettings, step: int) -> float:
    """The share of α that applies at `step`: it rises linearly over the first 20% of steps."""
    return min(1.0, step / (_RAMP * settings.steps))


def steer(settings: TrainSettings, step: int, alpha: float, active: float) -> float:
    """The next α: a little higher if too many features were active, and lower if too few."""
    if settings.target_active is None or warm_up(settings, step) < 1:
        return alpha
    # A short run needs larger moves to arrive in time.
    gain = min(0.1, max(0.01, 20 / settings.steps))
    excess = min(1.0, active / settings.target_active - 1)
    return alpha * math.exp(gain * excess)
