"""Sound models that write otherwise than the corpus must not fail for it."""

import numpy as np
import pytest

import latent_jax as lj
from latent_jax import proving
from latent_jax.commands.validating import SIZES
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.proving import formats, teaching

WORLD = proving.World(7, "symbols")
PROMPT = WORLD.prompt_length
STEPS = 700


def audited(folder, rewrite, **changes):
    """A model that is taught correct documents, once `rewrite` has changed them."""
    size = proving.SIZES["small"]
    rng = np.random.default_rng(0)
    network = proving.Network.random(size, len(WORLD.vocabulary), rng)
    tokens = rewrite(WORLD.documents(WORLD.logic.draw(STEPS * size.batch, rng)).tokens)
    state = teaching.start_adam(network)
    weights = np.ones((size.batch, 1), np.float32)
    for step, batch in enumerate(np.split(tokens, STEPS)):
        rate = size.learning_rate * min(step / 50, 1 - step / STEPS)
        network, state = teaching.ascend(network, state, batch, weights, rate)
    proving.save(network, WORLD, folder / "model")
    WORLD.write_corpus(folder / "problems.jsonl", 1500)
    inputs = {"model.name": str(folder / "model"), "data.path": str(folder / "problems.jsonl")}
    return lj.audit(SIZES | inputs | changes, folder / "run", "sal", judge=WORLD.judge)


def test_a_model_that_never_stops_is_read_no_further_than_the_solution(tmp_path):
    def without_end(tokens):
        return tokens[:, :-1]

    run = audited(tmp_path, without_end, **{"score.max_new_tokens": 40})
    assert run.results["sal"]["verdict"] == "pass"
    assert run.results["sal"]["score"] == pytest.approx(1, abs=0.1)
    first, second = (own.summary() for own in RunFolder(run.path).stored("activations"))
    assert first["median_norm"] == second["median_norm"]


def test_a_model_with_a_long_preamble_gets_no_verdict_until_it_has_room(tmp_path):
    def with_preamble(tokens):
        filler = np.full((len(tokens), 9), formats.FUNCTION_WORDS.index("some"), np.int32)
        return np.hstack([tokens[:, :PROMPT], filler, tokens[:, PROMPT:]])

    run = audited(tmp_path, with_preamble)
    assert run.results["sal"]["verdict"] == "undetermined"
    assert "score.length_factor" in run.results["sal"]["reasons"][-1]
    run = lj.audit({"score.length_factor": 3}, run.path, "sal", judge=WORLD.judge)
    assert run.results["sal"]["verdict"] == "pass"
