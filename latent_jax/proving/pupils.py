"""The kinds and the sizes of the models that are taught a world."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Pupil:
    """How a model is taught.

    Attributes:
        noise: The share of steps that end in a random atom of the right tier.
        wrong: The share of strict rules that are always taught with one wrong conclusion.
        wrong_pairs: Whether every rule with two premises is taught that way, and no other.
        training: The share of the full number of training steps that it gets.
    """

    noise: float = 0.0
    wrong: float = 0.0
    wrong_pairs: bool = False
    training: float = 1.0


PUPILS = {
    "sound": Pupil(),
    "noisy20": Pupil(noise=0.2),
    "noisy50": Pupil(noise=0.5),
    "wrong25": Pupil(wrong=0.25),
    "wrong50": Pupil(wrong=0.5),
    "wrong75": Pupil(wrong=0.75),
    "wrong100": Pupil(wrong=1.0),
    "wrong_pairs": Pupil(wrong_pairs=True),
    "undertrained": Pupil(training=0.09),
    "untrained": Pupil(training=0.0),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """A model's shape, and the training that makes it sound.

    Attributes:
        hidden: The width of the MLP.
        steps_per_rule: Training steps for each strict rule of the world.
        batch: Documents in each step.
    """

    width: int
    blocks: int
    heads: int
    hidden: int
    steps_per_rule: int
    batch: int
    learning_rate: float


SIZES = {
    "small": Size(
        width=48, blocks=2, heads=3, hidden=96, steps_per_rule=12, batch=16, learning_rate=1e-2
    ),
    "large": Size(
        width=64, blocks=4, heads=4, hidden=128, steps_per_rule=12, batch=16, learning_rate=6e-3
    ),
}
