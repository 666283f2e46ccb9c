"""The streamed statistics against a float64 computation on whole documents."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from latent_jax import files, pipeline
from latent_jax.config import load_config
from latent_jax.pipeline.inputs.corpora import TEXT
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.residuals import Activations, statistics
from latent_jax.pipeline.store.folder import RunFolder
from latent_kernels import tuning
from tests import tiny
from tests.pipeline.helpers import halve, plan_of


def reference(plan, length):
    """Every token's residuals [layers, tokens, d] in float64, and which are ordinary."""
    model = plan.value(MODEL).loaded
    documents = plan.value(TEXT).documents
    h = [np.asarray(model.residuals(np.resize(ids, length)))[:, : len(ids)] for ids in documents]
    h = np.concatenate(h, axis=1).astype(np.float64)
    first = np.concatenate([np.arange(len(ids)) == 0 for ids in documents])
    special = np.isin(np.concatenate(documents), model.tokenizer.special_ids)
    norms = np.linalg.norm(h, axis=-1)
    return h, ~(first | special | (norms > 5 * np.median(norms[:, :8192], 1, keepdims=True)))


def assert_matches(folder, h, ordinary):
    result = json.loads((folder / "geometry.json").read_text())
    arrays = np.load(folder / "geometry.npz")
    for name, keep in {"all": np.ones_like(ordinary), "ordinary": ordinary}.items():
        for layer, x in enumerate(h):
            x = x[keep[layer]]
            omega = 1 - np.abs(x).sum(1) / np.sqrt(x.shape[1] * np.square(x).sum(1))
            spectrum = np.linalg.svd(x - x.mean(0), compute_uv=False) ** 2 / (len(x) - 1)
            shares = spectrum[spectrum > 0] / spectrum.sum()
            expected = {
                "tokens": len(x),
                "omega_mean": omega.mean(),
                "omega_var": omega.var(),
                "effective_rank": np.exp(-shares @ np.log(shares)),
                "participation_ratio": spectrum.sum() ** 2 / np.square(spectrum).sum(),
            }
            found = {key: result[name][key][layer] for key in expected}
            assert found == pytest.approx(expected, rel=1e-3) and found["tokens"] == len(x)
            np.testing.assert_allclose(arrays[f"{name}_spectrum"][layer, :10], spectrum[:10], 1e-3)
            below = arrays[f"{name}_omega_histogram"][layer].cumsum()
            assert np.abs(below - np.histogram(omega, 200, (0, 1))[0].cumsum()).max() <= 2


@pytest.fixture(scope="module")
def corpus(tiny_model, tmp_path_factory):
    """Three chunks of documents, with sinks and special tokens in their middles."""
    rng = np.random.default_rng(0)
    pieces = [*"abcdefgh 0123456789=+" * 4, tiny.SINK, "</s>"]
    path = tmp_path_factory.mktemp("c")
    texts = ["".join(rng.choice(pieces, rng.integers(1, 500))) for _ in range(90)]
    (path / "c.jsonl").write_text("".join(json.dumps({"text": f"x{t}"}) + "\n" for t in texts))
    config = tiny.config(tiny_model, data__path=path / "c.jsonl", data__max_documents=None)
    config.geometry.analyses = ()
    config.crosscoder.steps = 1
    return config, *reference(plan_of(config, path), 512)


@pytest.mark.parametrize("memory_share", [0.1, 0.0], ids=["in memory", "on disk"])
@pytest.mark.parametrize("save_every", [0.0, 1e9], ids=["cursor saved", "cursor lost"])
def test_a_pass_that_is_interrupted_again_and_again_is_exact(
    corpus, memory_share, save_every, tmp_path, monkeypatch
):
    config, h, ordinary = corpus
    config.save_every_seconds = save_every
    tuned = tuning.GEOMETRY()._replace(memory_share=memory_share)
    monkeypatch.setitem(tuning.GEOMETRY.values, tuning.device_kind(), tuned)
    calls = []
    measure = statistics.LayerStatistics.add

    def measure_or_stop(*arguments):
        calls.append(1)
        if len(calls) in (3, 8, 10):
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(statistics.LayerStatistics, "add", measure_or_stop)

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            pipeline.run("audit", config, tmp_path)
    until_training(config, tmp_path, monkeypatch)

    if save_every == 0 or memory_share == 0:
        assert len(calls) == 3 * 4 + 3  # Three chunks of four layers, and the three that stopped.
    assert_whole(tmp_path, h, ordinary)
    assert 0.02 < 1 - ordinary.all(0).mean() < 0.1


def until_training(config, folder, monkeypatch):
    """An audit's one pass, which measures geometry and stores the activations."""

    def stop(*_, **__):
        raise StopIteration

    monkeypatch.setattr("latent_jax.crosscoder.train_from", stop)
    monkeypatch.setattr("latent_jax.pipeline.publishing.write_report", lambda _: None)
    with pytest.raises(StopIteration):
        pipeline.run("audit", config, folder)


def assert_whole(folder, h, ordinary):
    assert_matches(folder, h, ordinary)
    stored = Activations(*RunFolder(folder).stored("activations"))
    np.testing.assert_allclose(stored[:], h[:, ordinary.all(0)].swapaxes(0, 1), atol=1e-3)
    assert not list(folder.glob("stages/*/unfinished*"))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("activations-*/activations.*", Path.unlink),
        ("activations-*/activations.values", halve),
        ("activations-*/activations.ordinary", halve),
        ("activations-*/unfinished*/cursor.npz", halve),
        ("geometry-*/unfinished*/layer-1.npz", Path.unlink),
        ("geometry-*/unfinished*/layer-3.npz", halve),
    ],
)
def test_damage_to_an_unfinished_pass_is_found(corpus, pattern, damage, tmp_path, monkeypatch):
    config, h, ordinary = corpus
    config.save_every_seconds = 0.0
    calls = itertools.count()
    measure = statistics.LayerStatistics.add

    def measure_or_stop(*arguments):
        if next(calls) == 10:  # In the last chunk
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(statistics.LayerStatistics, "add", measure_or_stop)
    with pytest.raises(KeyboardInterrupt):
        pipeline.run("audit", config, tmp_path)
    damaged = list(tmp_path.glob(f"stages/{pattern}"))
    assert damaged
    for file in damaged:
        damage(file)
    until_training(config, tmp_path, monkeypatch)
    assert_whole(tmp_path, h, ordinary)


def test_a_real_model_with_norms_of_thousands_matches_float64(tmp_path):
    config = load_config(overrides={"data.max_documents": "4", "data.max_length": "128"})
    pipeline.run("geometry", config, tmp_path)
    h, ordinary = reference(plan_of(config, tmp_path), 128)
    assert np.linalg.norm(h, axis=-1).max() > 10_000
    assert_matches(tmp_path, h, ordinary)


def test_too_few_tokens_are_undefined_and_not_a_number(tiny_model, tmp_path):
    (tmp_path / "one.txt").write_text("ab\n")
    pipeline.run("geometry", tiny.config(tiny_model, data__path=tmp_path / "one.txt"), tmp_path)
    result = files.read_json(tmp_path / "geometry.json")
    assert result["ordinary"]["effective_rank"] == [None] * 4
    assert "profile is undefined" in (tmp_path / "report.html").read_text()


def test_activations_that_would_fill_the_disk_are_refused(tiny_model, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="GB of disk"):
        pipeline.run("sal", tiny.config(tiny_model), tmp_path)
