import pytest

from latent_jax.soundness import doubts

CLEAN = {"shuffled": {"highest_score": 0.02}, "untrained": None, "second_seed": None}
WRITTEN = {"window": 48, "cut_off": 0.0, "relative_length": 1.0, "without_solution": 0.0}


def control(low, high, unfinished=False):
    return {"score": (low + high) / 2, "score_interval": [low, high], "unfinished": unfinished}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"untrained": control(-0.1, 0.3), "second_seed": control(0.85, 1.2)}, None),
        ({"shuffled": {"highest_score": 0.75}}, "Shuffled"),
        ({"untrained": control(0.2, 0.4)}, "twin"),
        ({"second_seed": control(0.3, 0.6)}, "second seed"),
        ({"second_seed": control(0.7, 0.9, unfinished=True)}, "budget"),
    ],
)
def test_a_control_can_withhold_the_verdict(changes, cause):
    found = list(doubts.about_controls([0.7, 0.9], CLEAN | changes))
    assert [cause in doubt for doubt in found] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("changes", "score", "conclusions", "cause"),
    [
        ({"cut_off": 1.0}, 0.0, 2.2, None),  # Untrained
        ({}, 0.1, 0.2, None),  # It ends by itself, having said nothing.
        ({"without_solution": 1.0}, 0.9, 1.0, None),
        ({"without_solution": 1.0}, None, None, "worked solutions"),
        ({"relative_length": 4.0}, 0.4, 2.0, "4.0 times as long"),
    ],
)
def test_the_form_of_the_texts_can_withhold_it(changes, score, conclusions, cause):
    found = list(doubts.about_texts(WRITTEN | changes, score, conclusions))
    assert [cause in doubt for doubt in found] == ([True] if cause else [])
