import types

import numpy as np
import pytest

from latent_jax import load_model
from latent_jax.errors import InputError
from latent_jax.oracle import NOT_ASKED, Budget, Explanation, LocalBackend, Oracle, RuleText, local
from latent_jax.soundness import LABELS
from tests.oracle.answers import spans


class PlantedModel:
    """Works on bytes. It leans towards the choice that ends a question, plus a bias."""

    name = "planted"
    has_chat_template = True
    dtype = np.dtype(np.float32)
    architecture = types.SimpleNamespace(context=4096)

    weights = types.SimpleNamespace(release=lambda: None)

    def __init__(self, bias=0, revision="a", fail_after=None, writes=()):
        self.tokenizer = self
        self.asked = []
        self.writes = list(writes)
        self.sampling = []
        self.bias = np.array(bias)
        self.checkpoint = types.SimpleNamespace(revision=revision)
        self.fail_after = fail_after

    def encode_plain(self, text):
        return list(text.encode())

    def decode(self, ids):
        return bytes(ids).decode()

    def encode_chat(self, messages, reply_prefix=""):
        return self.encode_plain(messages[0]["content"] + "|" + reply_prefix)

    def log_likelihoods(self, prompts, continuations):
        if len(self.asked) == self.fail_after:
            raise KeyboardInterrupt
        self.asked += [bytes(prompt) for prompt in prompts if b'"p' in bytes(prompt)]
        named = [[bytes(c) + b'"|' in bytes(p) for c in continuations] for p in prompts]
        return np.array(named) + self.bias - 20.0

    def generate(self, prompts, limit, **sampling):
        self.sampling.append(sampling)
        return [self.encode_plain(self.writes.pop(0))[:limit] for _ in prompts]


def oracle(model, *args, **settings):
    return Oracle(LocalBackend(model), *args, **settings)


RULES = [RuleText((f"p{i}", "q"), f"is {label}") for i, label in enumerate(LABELS * 2)]


@pytest.mark.parametrize("bias", [(0, 0, 0), (9, 0, -3)])
def test_the_likeliest_label_wins_whatever_word_the_model_favours(bias):
    judgements = oracle(PlantedModel(bias)).label(RULES)
    assert tuple(judgement.label for judgement in judgements) == LABELS * 2
    assert judgements[0].rationale == "strict 58%, plausible 21%, noise 21%"  # e : 1 : 1


def test_a_description_is_the_first_whole_line_and_a_grade_is_scored():
    model = PlantedModel((9, 0, 0, 0), writes=["cut off " * 20, "", " a doubt\nand more " * 9])
    assert oracle(model).explain([spans("maybe", 30)]) == [Explanation("a doubt", "maybe")]
    assert {(s["temperature"], s["top_p"]) for s in model.sampling} == {(0.1, 0.9)}
    assert len({s["seed"][0] for s in model.sampling}) == 3


def test_each_prompt_is_scored_once_even_across_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "SCORED_PER_BATCH", 4)
    path = tmp_path / "answers.jsonl"
    rules = [*RULES, RuleText(("q", "p0"), "is strict"), *RULES]
    first = PlantedModel(fail_after=4)
    second = PlantedModel()
    other = PlantedModel(revision="b")
    with pytest.raises(KeyboardInterrupt):
        oracle(first, path).label(rules)
    assert oracle(second, path).label(rules) == oracle(other, path).label(rules)
    assert first.asked + second.asked == other.asked
    assert len(other.asked) == len(RULES)


def test_the_budget_holds():
    model = PlantedModel()
    assert oracle(model, budget=Budget(requests=4)).label(RULES)[4:] == [NOT_ASKED] * 2
    assert len(model.asked) == 4


def test_an_unusable_model_is_refused():
    with pytest.raises(InputError, match="overflowed"):
        oracle(PlantedModel((np.nan, 0, 0))).label(RULES)
    base = PlantedModel()
    base.has_chat_template = False
    with pytest.raises(InputError, match="planted has no chat template"):
        LocalBackend(base)


def test_a_real_model_that_is_cut_off_gives_no_description(tiny_model):
    asker = oracle(load_model(tiny_model, "float32"), max_tokens=1)
    assert asker.explain([spans("a", 30)]) == [Explanation("", None)]
    assert asker.ledger.requests == 3
