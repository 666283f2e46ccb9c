"""Residuals, logits and attention against transformers: stored, and live."""

from pathlib import Path

import jax
import numpy as np
import pytest

import latent_jax as lj
from tests.models import make_references as references
from tests.models.make_references import REAL_MODELS, REFERENCES, TINY_IDS, TINY_MODELS


def worst_error(ours, theirs):
    """The worst token's ‖Δh‖ / ‖h‖."""
    assert ours.shape == theirs.shape
    return np.max(np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1))


@pytest.mark.parametrize("name", TINY_MODELS)
def test_tiny_model_matches_stored_reference(name):
    model = lj.load_model(REFERENCES / name, dtype="float32")
    stored = np.load(REFERENCES / name / "reference.npz")
    kept = references.TINY_KEPT_TOKENS
    assert worst_error(model.residuals(TINY_IDS)[:, kept], stored["residuals"]) < 1e-4
    assert worst_error(model.logits(TINY_IDS)[kept], stored["logits"]) < 1e-4
    blocks = model.attention_scores([TINY_IDS[:9], TINY_IDS])
    for (_, scores), weights in zip(blocks, stored["last_attention"], strict=True):
        np.testing.assert_allclose(jax.nn.softmax(scores[:, -1]), weights, atol=1e-4)


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_model_matches_stored_reference(name):
    model = lj.load_model(name, dtype="float32")
    stored = np.load(REFERENCES / f"{Path(name).name}.npz")
    kept = references.KEPT_TOKENS
    ids = model.tokenizer.encode(references.TEXT)
    assert ids == stored["ids"].tolist()
    assert worst_error(np.asarray(model.residuals(ids))[:, kept], stored["residuals"]) < 1e-4
    assert worst_error(np.asarray(model.logits(ids))[kept, ::50], stored["logits"]) < 1e-4


def centred(logits):
    """No probability depends on the mean, which in gpt2 is most of the norm and ill-conditioned."""
    return logits - logits.mean(axis=-1, keepdims=True)


def assert_matches_live(name, ids):
    model = lj.load_model(name, dtype="float32")
    residuals, logits, _ = references.run(references.load(name), ids)
    errors = (
        worst_error(model.residuals(ids), residuals),
        worst_error(centred(model.logits(ids)), centred(logits)),
    )
    print(f"{Path(name).name}: residuals {errors[0]:.1e}, logits {errors[1]:.1e}")
    assert max(errors) < 1e-4


@pytest.mark.live
@pytest.mark.parametrize("name", TINY_MODELS)
def test_fresh_tiny_model_matches_transformers(name, tmp_path):
    references.save_tiny_model(name, tmp_path / name, seed=1)
    assert_matches_live(tmp_path / name, TINY_IDS)


@pytest.mark.live
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_model_matches_transformers_on_a_long_text(name):
    assert_matches_live(name, lj.load_model(name).tokenizer.encode(references.TEXT * 10))
