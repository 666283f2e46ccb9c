"""Training from a model, as an accelerator runs it."""

import contextlib

import numpy as np
import pytest

import latent_jax as lj
from latent_jax.crosscoder import Tap, TrainSettings, from_model, train_from, training_mesh
from latent_jax.crosscoder.tracking import Tracker
from latent_kernels import tuning
from tests import tiny
from tests.transfers import counting_transfers

LAYERS = (0, 2, 3)
SINK = tiny.VOCABULARY.index(tiny.SINK)
# Held-out tokens are measured at every fourth step.
SETTINGS = TrainSettings(features=40, steps=40, batch_tokens=300)


@pytest.fixture
def case(tiny_model, monkeypatch):
    """Each step refills the buffer, from a full chunk and a shorter one."""
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    small = tuning.MODEL_PASS()._replace(chunk_tokens=256, lane_multiple=128)
    monkeypatch.setitem(tuning.MODEL_PASS.values, "gpu", small)
    documents = list(np.random.default_rng(0).integers(SINK, 96, (100, 32)))
    model = lj.load_model(tiny_model, "bfloat16")
    norms = np.linalg.norm(model.residuals(documents[0]), axis=2)
    tap = Tap.of(model, LAYERS, np.median(norms, axis=1).tolist())
    return model, tap, documents, from_model(model, tap, documents, SETTINGS, 300, "test")


def test_a_batch_has_ordinary_tokens_of_training_documents_in_the_models_dtype(case):
    model, tap, documents, source = case
    h = np.concatenate([model.residuals(ids) for ids in documents], axis=1)[list(LAYERS)]
    owners, positions = np.divmod(np.arange(h.shape[1]), 32)
    sinks = (5 * np.array(tap.median_norms) < np.linalg.norm(h, axis=2).T).any(axis=1)
    allowed = ~sinks & (positions > 0) & ~np.isin(owners, source.held_out_documents)
    assert sinks.sum() > 20
    (batch,) = source.batches(range(5, 6), training_mesh(40))
    assert batch.dtype == model.dtype
    candidates = np.hstack(h)[allowed]
    for token in np.float32(batch).reshape(300, -1):
        assert np.linalg.norm(candidates - token, axis=1).min() < 0.02 * np.linalg.norm(token)


def test_only_ids_and_a_few_sums_cross_in_a_steady_step(case, monkeypatch):
    """Steps 5 and 6 are watched, from the end of step 4 on."""
    counts = []
    advance = Tracker.advance
    with contextlib.ExitStack() as stack, pytest.raises(KeyboardInterrupt):

        def advance_and_watch(tracker, *arguments):
            advance(tracker, *arguments)
            if tracker.step == 5:
                counts.append(stack.enter_context(counting_transfers()))
            if tracker.step == 7:
                raise KeyboardInterrupt

        monkeypatch.setattr(Tracker, "advance", advance_and_watch)
        train_from(case[-1], SETTINGS)

    (transfers,) = counts
    # Each slot's token, position, reach and mask, the batch's row numbers, and single numbers.
    by_slot = {slots * size for slots in (64, 128, 256) for size in (1, 4)}
    assert set(transfers.sent) <= {*by_slot, 300 * 4, 4}
    assert sum(transfers.sent) <= 2 * ((256 + 128) * (3 * 4 + 1) + 300 * 4 + 8 * 4)
    # Each layer's error and energy, and how often each feature fired there.
    assert [size for size in transfers.fetched if size > 4] == 2 * [3 * 4, 3 * 4, 3 * 40 * 4]
    assert len(transfers.sent) + len(transfers.fetched) < 70
