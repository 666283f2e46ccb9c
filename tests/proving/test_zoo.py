import collections
import functools

import jax
import numpy as np
import pytest

import latent_jax as lj
from latent_jax import proving
from latent_jax.proving import FORMATS, PUPILS, SIZES, Network, World
from latent_jax.proving.formats import EOS
from latent_jax.proving.reinforcement import verify

WORLD = World(0, "symbols")


@functools.cache
def taught(kind):
    return proving.teach(WORLD, PUPILS[kind], SIZES["small"])


def loaded(network, world, folder):
    proving.save(network, world, folder)
    return lj.load_model(folder, "float32")


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("sound", 0.97, 1),
        ("noisy50", 0.4, 0.6),
        ("wrong100", 0, 0.03),
        ("undertrained", 0.15, 0.85),
        ("untrained", 0, 0.03),
    ],
)
def test_a_pupil_is_as_sound_as_its_teaching(kind, low, high):
    assert low <= proving.soundness(WORLD, taught(kind)) <= high


@pytest.mark.parametrize("form", FORMATS)
def test_the_saved_tokenizer_gives_the_tokens_of_training(form, tmp_path):
    world = World(1, form)
    network = proving.teach(world, PUPILS["untrained"], SIZES["small"])
    tokenizer = loaded(network, world, tmp_path).tokenizer
    documents = world.documents(world.logic.draw(20, np.random.default_rng(5))).tokens
    for (problem, solution), tokens in zip(world.problems(20, 5), documents.tolist(), strict=True):
        ids = tokenizer.encode(f"{problem}\n{solution}")
        assert [*ids, tokenizer.eos_id] == tokens[: len(ids) + 1]
        assert tokenizer.encode(problem) == tokens[: world.prompt_length]
        assert tokenizer.pieces(ids)[1:] == [f" {word}" for word in f"{problem} {solution}".split()]


def test_the_saved_model_has_the_same_logits_and_solves_problems(tmp_path):
    model = loaded(taught("sound"), WORLD, tmp_path)
    problems = WORLD.problems(8, seed=1)
    ids = model.tokenizer.encode("\n".join(problems[0]))
    ours = jax.jit(Network.logits)(taught("sound"), np.array([ids]))
    np.testing.assert_allclose(model.logits(ids), ours[0], atol=1e-4)

    written = model.generate([model.tokenizer.encode(problem) for problem, _ in problems], 30)
    for tokens, (_, solution) in zip(written, problems, strict=True):
        assert model.tokenizer.decode(tokens).split()[-3:] == solution.split()[-3:]


def test_soundness_is_a_mean_over_rules_of_the_saved_model(tmp_path):
    model = loaded(taught("wrong50"), WORLD, tmp_path)
    alone = {WORLD.logic.names[r.premises[0]] for r in WORLD.logic.strict if len(r.premises) == 1}
    by_rule = collections.defaultdict(list)
    for problem, solution in WORLD.problems(400):
        start, modifier = problem.split()[:2]
        ids = model.tokenizer.encode(f"{problem}\n{solution}")
        probabilities = np.asarray(jax.nn.softmax(model.logits(ids)))
        for place, atom in enumerate([start, *solution.split()[:2]], WORLD.prompt_length):
            rule = atom if atom in alone else (atom, modifier)
            by_rule[rule].append(probabilities[place - 1, ids[place]])
    expected = np.mean([np.mean(values) for values in by_rule.values()])
    assert proving.soundness(WORLD, taught("wrong50")) == pytest.approx(expected, abs=0.01)


def test_sampling_with_a_cache_follows_the_whole_forward_pass():
    network = taught("undertrained")
    rng = np.random.default_rng(0)
    correct = WORLD.documents(WORLD.logic.draw(16, rng)).tokens
    given = WORLD.prompt_length
    uniform = rng.random(correct.shape, np.float32)
    tokens = np.asarray(jax.jit(Network.sample)(network, correct[:, :given], uniform))
    cumulative = np.cumsum(jax.nn.softmax(jax.jit(Network.logits)(network, tokens)), axis=-1)
    np.testing.assert_array_equal(tokens[:, :given], correct[:, :given])
    for row, place in np.ndindex(len(tokens), tokens.shape[1] - given):
        place += given
        assert tokens[row, place] == cumulative[row, place - 1].searchsorted(uniform[row, place])


def test_the_verifier_reads_the_last_answer_before_the_end():
    right, wrong = WORLD.logic.names[:2]
    verdicts = {
        f"answer is {right} .": True,
        f"answer is {wrong} answer is {right}": True,
        f"answer is {right} </s> answer is {wrong}": True,
        f"answer is {right} answer is {wrong}": False,
        f"</s> answer is {right}": False,
        f"is {right}": False,
    }
    tokens = np.full((len(verdicts), 9), EOS)
    for row, text in zip(tokens, verdicts, strict=True):
        ids = [WORLD.vocabulary.index(word) for word in f"<s> {text}".split()]
        row[: len(ids)] = ids
    answers = np.full(len(verdicts), WORLD.vocabulary.index(right))
    assert jax.jit(verify)(tokens, answers).tolist() == list(verdicts.values())


def test_rl_raises_a_noisy_pupil_and_keeps_a_sound_one():
    noisy = proving.reinforce(WORLD, taught("noisy50"))
    assert noisy.after > noisy.before + 0.2
    sound = proving.reinforce(WORLD, taught("sound"))
    assert min(sound.before, sound.after) > 0.97
