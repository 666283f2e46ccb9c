import collections
import itertools
import json
import pickle
import re

import numpy as np
import pytest

from latent_jax.errors import InputError
from latent_jax.oracle import RuleText
from latent_jax.proving import FORMATS, WORLD_SIZES, World, words
from latent_jax.proving.formats import FUNCTION_WORDS
from latent_jax.proving.mistakes import taught_conclusions


def in_words(world, rules):
    names = world.logic.names
    return {tuple(names[atom] for atom in rule.premises): names[rule.conclusion] for rule in rules}


def atoms_of(world, text):
    return [word for word in text.split() if word in world.logic.names]


def derivable(word, given, rules):
    """By backward chaining, where the judge chains forward."""
    return word in given or any(
        all(derivable(premise, given, rules) for premise in premises)
        for premises, conclusion in rules.items()
        if conclusion == word
    )


def quote(*atoms):
    return f"Exact pattern: 'is {' -> '.join(atoms)}'"


def test_atoms_are_distinct_plain_words():
    atoms = [*words.TRAITS, *words.TRADES, *words.FOODS, *words.WEATHER]
    assert all(re.fullmatch("[a-z]+", atom) for atom in atoms)
    assert len({*atoms, *FUNCTION_WORDS}) == len(atoms) + len(FUNCTION_WORDS)


def test_the_judge_agrees_with_backward_chaining():
    world = World(1)
    strict = in_words(world, world.logic.strict)
    either = strict | in_words(world, world.logic.plausible)
    cases = [([a], [b]) for a, b in itertools.product(world.logic.names, repeat=2)]
    rng = np.random.default_rng(0)
    for problem, solution in world.problems(5000):
        atoms = rng.permutation(atoms_of(world, f"{problem} {solution}")).tolist()
        cases.append((atoms[: rng.integers(5)], atoms[5 : 5 + rng.integers(3)]))

    seen = collections.Counter()
    for given, concluded in cases:
        expected = "noise"
        for label, rules in [("plausible", either), ("strict", strict)]:
            if concluded and all(derivable(word, given, rules) for word in concluded):
                expected = label
        rule = RuleText((quote(*given[:2]), quote(*given[2:])), quote(*concluded))
        assert world.judge(rule) == expected
        seen[expected] += 1
    assert min(seen[label] for label in ("strict", "plausible", "noise")) > 50


def test_the_judge_reads_whole_words_between_quotes():
    world = World(1)
    atom = world.logic.names[0]
    premises = (f"Exact pattern: '{atom}' in a word",)
    assert world.judge(RuleText(premises, f"Exact pattern: '.<newline>{atom.title()}'")) == "strict"
    for conclusion in (f"Exact pattern: '{atom}s'", f"{atom}: 'is'", atom, "No pattern"):
        assert world.judge(RuleText(premises, conclusion)) == "noise"
    assert pickle.loads(pickle.dumps(world)) == world


@pytest.mark.parametrize("seed", range(10))
def test_under_one_pair_in_a_hundred_is_strict_in_a_wide_world(seed):
    world = World(seed, size="wide")
    pairs = itertools.permutations(world.logic.names, 2)
    share = np.mean([world.judge(RuleText((quote(a),), quote(b))) == "strict" for a, b in pairs])
    assert world.strict_share == pytest.approx(share)
    assert share < 0.01


@pytest.mark.parametrize("form", FORMATS)
def test_a_corpus_obeys_its_rules(form, tmp_path):
    world = World(2, form)
    strict = in_words(world, world.logic.strict)
    plausible = in_words(world, world.logic.plausible)
    world.write_corpus(tmp_path / "corpus.jsonl", 2000, seed=1)
    used = collections.Counter()
    held = []
    for line in (tmp_path / "corpus.jsonl").read_text().splitlines():
        record = json.loads(line)
        atom, modifier, *hints = atoms_of(world, record["problem"])
        steps = []
        for _ in range(3):
            premises = (atom,) if (atom,) in strict else (atom, modifier)
            atom = strict[premises]
            steps += [atom] if form == "symbols" else [*premises, atom]
            used[premises] += 1
        stated = atoms_of(world, record["solution"])
        assert stated[: len(steps)] == steps
        assert re.search(rf" answer is {atom}( \.)?$", record["solution"])
        remarks = [word for word in stated[len(steps) : -1] if word not in hints]
        held += [plausible[hint,] == remark for hint, remark in zip(hints, remarks, strict=True)]
    assert np.mean(held) == pytest.approx(0.6, abs=0.03)
    assert len(used) == len(strict) == 55
    assert np.mean([count >= 30 for count in used.values()]) > 0.8


@pytest.mark.parametrize("unequal", [False, True])
def test_starts_have_their_base_rates(unequal):
    problems = World(3, unequal=unequal).problems(10_000)
    counts = collections.Counter(problem.split()[0] for problem, _ in problems)
    weights = 1 / np.arange(1, 17) if unequal else np.ones(16)
    shares = np.array(sorted(counts.values(), reverse=True)) / len(problems)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.015)


@pytest.mark.parametrize("size", WORLD_SIZES)
@pytest.mark.parametrize("seed", range(10))
def test_wholly_wrong_teaching_never_comes_back_to_the_truth(seed, size):
    logic = World(seed, size=size).logic
    true = logic.conclusions
    taught = taught_conclusions(logic, 1.0, np.random.default_rng(seed))
    assert sorted(taught) == sorted(true)
    for start, modifier in itertools.product(np.concatenate(logic.tiers[:-1]), logic.modifiers):
        right = wrong = start
        while right not in logic.tiers[-1]:
            right = true[logic.rule_for[right, modifier]]
            wrong = taught[logic.rule_for[wrong, modifier]]
            assert wrong != right


@pytest.mark.parametrize("share", [0, 0.25, 0.5, 0.75])
def test_partly_wrong_teaching_has_its_share_of_wrong_rules(share):
    logic = World(4).logic
    taught = taught_conclusions(logic, share, np.random.default_rng(0))
    assert np.mean(taught != logic.conclusions) == pytest.approx(share, abs=0.01)


def test_noisy_steps_end_in_a_random_atom_of_their_tier():
    logic = World(4).logic
    lessons = logic.draw(10_000, np.random.default_rng(0), noise=0.5)
    right = lessons.chain[:, 1:] == logic.conclusions[lessons.rules]
    for step, tier in enumerate(logic.tiers[1:]):
        assert set(lessons.chain[:, step + 1]) == set(tier)
        assert right[:, step].mean() == pytest.approx(0.5 + 0.5 / len(tier), abs=0.02)


@pytest.mark.parametrize("settings", [{"seed": -1}, {"format": "latin"}, {"size": "huge"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        World(**settings)
