import jax.numpy as jnp
import numpy as np
import pytest

from latent_jax.crosscoder import ShuffleBuffer, Stored, TrainSettings, data, training_mesh
from latent_jax.crosscoder.buffers import Piece

LENGTHS = np.random.default_rng(0).integers(0, 40, 300)
SETTINGS = TrainSettings(features=8, batch_tokens=50)


def make(reads, on_devices=True):
    """Each token's activations are its document and its position. Position 7 is a sink."""

    def read(documents):
        reads.append(LENGTHS[documents].sum())
        for document in documents:
            slots = np.arange(40)
            residuals = np.float32([[[document, slot]] for slot in slots])
            ordinary = (slots < LENGTHS[document]) & (slots != 7)
            yield Piece(jnp.asarray(residuals), jnp.asarray(ordinary))

    return ShuffleBuffer(read, LENGTHS, SETTINGS, 500, "test", on_devices)


def drawn(source, steps):
    return np.array(list(source.batches(steps, training_mesh(8))))


def test_an_epoch_is_shuffled_bounded_and_apart_from_the_held_out_documents():
    source = make(reads := [])
    batches = drawn(source, range(LENGTHS.sum() // 50))[:, :, 0]
    documents, positions = np.int32(batches).T
    assert max(reads) <= 500 + 2 * 40 and sum(reads) < 1.3 * LENGTHS.sum()
    assert (positions < LENGTHS[documents]).all() and 7 not in positions
    assert not np.isin(documents, source.held_out_documents).any()
    assert np.mean([len(set(batch[:, 0])) for batch in batches]) > 15  # Unshuffled, there are 3.
    assert len(np.unique(batches.reshape(-1, 2), axis=0)) > 0.85 * LENGTHS.sum()


def test_a_batch_depends_on_its_step_alone_wherever_the_buffer_is():
    batches = drawn(make([]), range(260))
    np.testing.assert_array_equal(drawn(make([], on_devices=False), range(260)), batches)
    for step in (259, 0, 117):
        np.testing.assert_array_equal(drawn(make([]), range(step, step + 1))[0], batches[step])


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_stored_batches_are_the_shuffled_rows(kind, monkeypatch):
    monkeypatch.setenv("LATENT_JAX_TUNING", kind)
    x = np.random.default_rng(0).normal(size=(400, 2, 3)).astype(np.float32)
    documents = np.arange(400) // 10
    rows, _ = data.split_documents(documents, SETTINGS.held_out_fraction, SETTINGS.seed)
    expected = [x[data.Batches(rows, 50, SETTINGS.seed)[step]] for step in range(3, 12)]
    np.testing.assert_array_equal(drawn(Stored(x, documents, SETTINGS), range(3, 12)), expected)
