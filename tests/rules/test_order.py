import itertools

import numpy as np
import pytest

from latent_jax.presence import ABSENT
from latent_jax.rules import Levels, excess, order, position_levels

RULES = np.array([(a, b, q) for a, b, q in itertools.product(range(4), repeat=3) if a <= b])


def joint(levels, a, b, conclusions):
    return sum(min(row[a], row[b]) > own > 0 for row, own in zip(levels, conclusions, strict=True))


@pytest.mark.parametrize("window", [1, 6, 255])
def test_levels_keep_the_order_of_positions_after_the_prompt(window):
    prompts = np.array([0, 1, 5])
    positions = [*range(8), *range(window - 1, window + 7), ABSENT]
    levels = position_levels(np.tile(np.array(positions, np.int32), (3, 1)), prompts, window)
    for row, prompt in zip(levels, prompts, strict=True):
        for (x, early), (y, late) in itertools.product(zip(row, positions, strict=True), repeat=2):
            assert (x > y > 0) == (early < late and prompt <= late < prompt + window)


@pytest.mark.parametrize("batch", [5, 2**22])
def test_counts_match_every_shuffle_of_the_documents(batch, monkeypatch):
    monkeypatch.setattr(order, "_BATCH", batch)
    levels = np.random.default_rng(0).integers(4, size=(5, 4))
    counts = Levels(levels).count(RULES[:, :2], RULES[:, 2], shuffles=3)
    shuffles = [list(own) for own in itertools.permutations(range(5))]
    every = np.array([[joint(levels, a, b, levels[s, q]) for a, b, q in RULES] for s in shuffles])
    assert counts.support.tolist() == [np.all(levels[:, [a, b]], axis=1).sum() for a, b, _ in RULES]
    assert counts.joint.tolist() == every[0].tolist()
    assert counts.chance == pytest.approx(every.mean(axis=0))
    assert all(own in every.tolist() for own in counts.shuffled.tolist())


def test_the_chance_of_all_conclusions_matches_that_of_each():
    levels = np.random.default_rng(1).integers(6, size=(30, 4))
    table = Levels(levels)
    each = table.count(np.tile([0, 1], (4, 1)), np.arange(4)).chance
    assert table.chance_of_all(levels[:, :2].min(axis=1)) == pytest.approx(each)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("documents", [0, 3])
def test_a_rule_without_support_has_no_excess(documents):
    counts = Levels(np.zeros((documents, 4), int)).count(RULES[:, :2], RULES[:, 2])
    assert not excess(counts.joint, counts.chance, counts.support, 0).any()
