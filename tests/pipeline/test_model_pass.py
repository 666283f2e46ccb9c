"""The pass as an accelerator runs it: what crosses to the host, and sinks beyond its room."""

import contextlib
import dataclasses
import logging

import jax.numpy as jnp
import numpy as np
import pytest

import latent_jax as lj
from latent_jax import files
from latent_jax.geometry import sinks
from latent_jax.models import LanguageModel
from latent_jax.models.tensors import Tensor
from latent_jax.pipeline.residuals import Consumer, StatisticsWriter, run_model, statistics
from latent_jax.pipeline.store.result import Result
from latent_kernels import tuning
from tests import tiny
from tests.transfers import counting_transfers

SLOTS = 512
LAYERS = 4
SINK = tiny.VOCABULARY.index(tiny.SINK)


@pytest.fixture(autouse=True)
def small_chunks_on_a_gpu(monkeypatch):
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    small = tuning.MODEL_PASS()._replace(chunk_tokens=SLOTS, lane_multiple=SLOTS)
    monkeypatch.setitem(tuning.MODEL_PASS.values, "gpu", small)
    monkeypatch.setattr(sinks, "MEDIAN_TOKENS", 256)


def three_chunks():
    return list(np.random.default_rng(0).integers(SINK + 1, 96, (12, SLOTS // 4)))


class Spy(Consumer):
    """Calls a function after each layer, and at the wait that ends each chunk."""

    def __init__(self, folder, added=lambda chunk, layer: None, settled=lambda: None):
        self.output = Result("spy", folder / "spy")
        self._added = added
        self._settled = settled

    def add(self, chunk, layer, h, ordinary):
        self._added(chunk, layer)

    def settle(self):
        self._settled()
        return True

    def save(self):
        pass

    def finish(self):
        return {}


def measured(model, documents, folder, spy=None, save_every=1e9):
    writer = StatisticsWriter(Result("geometry", folder), model, len(documents))
    run_model(model, documents, [writer, spy or Spy(folder)], save_every)
    return writer.finish(), writer.output.arrays()


def assert_same(found, expected):
    assert found[0] == expected[0]
    np.testing.assert_equal(found[1], expected[1])


def assert_spectra_are_those_of_float64(model, documents, arrays):
    h = np.concatenate([model.residuals(ids) for ids in documents], axis=1).astype(float)
    for x, spectrum in zip(h, arrays["all_spectrum"], strict=True):
        expected = np.linalg.eigvalsh(np.cov(x.T))[::-1]
        # The embedding lacks a dimension, whose eigenvalue is all rounding.
        np.testing.assert_allclose(spectrum, expected, rtol=1e-3, atol=1e-7)


def test_only_ids_and_a_few_numbers_cross_in_a_steady_chunk_and_only_at_its_end(
    tiny_model, tmp_path
):
    """The second and third chunks are watched. The first also finds the medians."""
    counts = []
    fetched_by_then = []
    with contextlib.ExitStack() as stack:

        def added(chunk, layer):
            if counts:
                fetched_by_then.append(len(counts[0].fetched))

        def settled():
            if not counts:
                counts.append(stack.enter_context(counting_transfers()))

        model = lj.load_model(tiny_model, "bfloat16")
        writer = StatisticsWriter(Result("geometry", tmp_path), model, 12)
        run_model(model, three_chunks(), [writer, Spy(tmp_path, added, settled)], 1e9)

    (transfers,) = counts
    # Tokens, positions, reach and documents, and a mask of those left out.
    assert sum(transfers.sent) <= 2 * SLOTS * (3 * 4 + 8 + 1)
    # For each layer, whether it is finite and how many sinks it has.
    assert sorted(transfers.fetched) == [1] * 2 * LAYERS + [4] * 2 * LAYERS
    assert fetched_by_then == [0] * LAYERS + [2 * LAYERS] * LAYERS


@pytest.mark.parametrize("kind", ["gpu", "tpu"])
@pytest.mark.parametrize("save_every", [0, 1e9])
def test_a_chunk_with_more_sinks_than_expected_is_shown_again(
    tiny_model, tmp_path, monkeypatch, kind, save_every
):
    monkeypatch.setitem(tuning.GEOMETRY.values, "gpu", tuning.GEOMETRY.values[kind])
    documents = three_chunks()
    documents[5][10:110] = SINK
    shown = []
    spy = Spy(tmp_path, lambda chunk, layer: shown.append(chunk.first))
    model = lj.load_model(tiny_model, "float32")
    summary, arrays = measured(model, documents, tmp_path, spy, save_every)
    assert shown[::LAYERS] == [0, 4, 4, 8]
    assert summary["all"]["tokens"] == [3 * SLOTS] * LAYERS
    assert summary["ordinary"]["tokens"][0] == 3 * SLOTS - 12 - 100
    assert_spectra_are_those_of_float64(model, documents, arrays)


def interrupt(model, folder):
    def stop(chunk, layer):
        if (chunk.first, layer) == (4, 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measured(model, three_chunks(), folder, Spy(folder, stop), save_every=0)


def test_a_resumed_pass_gives_the_same_bits(tiny_model, tmp_path):
    model = lj.load_model(tiny_model, "bfloat16")
    interrupt(model, tmp_path / "resumed")
    assert_same(
        measured(model, three_chunks(), tmp_path / "resumed"),
        measured(model, three_chunks(), tmp_path / "whole"),
    )


def test_a_pass_that_saved_its_sinks_as_rows_goes_on(tiny_model, tmp_path):
    """So did the last release. Here the sinks are the first tokens of the documents so far."""
    model = lj.load_model(tiny_model, "float32")
    documents = three_chunks()
    interrupt(model, tmp_path)
    firsts = np.stack([model.residuals(ids)[:, 0] for ids in documents], axis=1)
    for layer, rows in enumerate(firsts):
        (file,) = tmp_path.glob(f"unfinished*/layer-{layer}.npz")
        saved = files.read_arrays(file)
        old = {key: saved[key] for key in saved.keys() - {"sink_mean", "sink_scatter", "tokens"}}
        old |= {key: int(saved[key]) for key in ("count", "sinks")}
        files.write_arrays(file, **old, sink_factor=np.insert(rows[: old["sinks"]], 0, 1, axis=1))
    _, arrays = measured(model, documents, tmp_path)
    assert_spectra_are_those_of_float64(model, documents, arrays)


def with_embedding_of(tiny_model, token, value):
    checkpoint = lj.load_model(tiny_model).checkpoint
    table = checkpoint.tensors.embedding["tokens"].read().copy()
    table[token] = value
    embedding = {"tokens": Tensor(table.shape, table.copy)}
    tensors = dataclasses.replace(checkpoint.tensors, embedding=embedding)
    return LanguageModel(dataclasses.replace(checkpoint, tensors=tensors), jnp.dtype("float32"))


def test_tokens_without_an_omega_are_reported(tiny_model, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("latent_jax"), "propagate", True)
    documents = three_chunks()
    documents[7][5:8] = SINK
    summary, _ = measured(with_embedding_of(tiny_model, SINK, 0), documents, tmp_path)
    assert "have no Ω" in caplog.text and "3 at layer 0" in caplog.text
    assert np.isfinite(summary["all"]["omega_mean"]).all()


@pytest.mark.parametrize("save_every", [0, 1e9])
def test_non_finite_activations_stop_every_attempt(tiny_model, tmp_path, save_every):
    documents = three_chunks()
    documents[7][5] = SINK
    model = with_embedding_of(tiny_model, SINK, np.inf)
    for _ in range(2):
        with pytest.raises(lj.InputError, match="non-finite activations at layer 0"):
            measured(model, documents, tmp_path, save_every=save_every)


def test_a_card_of_80_gb_holds_the_statistics_of_a_14b_model():
    free = int(0.75 * 80e9 - 2 * 14.8e9)  # JAX takes three quarters of a card.
    assert statistics.resident_layers(5120, 100_000, free) >= 49
