"""Traces, training from the model, and what a trained crosscoder can be used for."""

import json
import struct

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import latent_jax as lj
from latent_jax import devices, files, models, pipeline
from latent_jax.crosscoder import spliced_losses
from latent_jax.pipeline.stage import Place
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.soundness import LabelledRules
from tests import tiny
from tests.crosscoder.reference import literal_code

TEXT = f"Add 12{tiny.SINK} to 30, and halve it."


def test_text_is_encoded_by_the_exported_crosscoder_as_by_its_checkpoint(audit, tiny_model):
    model = lj.load_model(tiny_model)
    exported = lj.load_crosscoder(audit[0])
    saved = lj.load_crosscoder(next(audit[0].glob("stages/crosscoder-*/checkpoints")))
    found = lj.encode_text(exported, TEXT)
    assert "".join(found.tokens) == TEXT
    assert np.flatnonzero(~found.ordinary).tolist() == [0, TEXT.index(tiny.SINK)]
    h = np.asarray(model.residuals(model.tokenizer.encode(TEXT))).swapaxes(0, 1)
    np.testing.assert_allclose(
        found.code, literal_code(saved, h) * found.ordinary[:, None, None], atol=1e-4
    )


def test_spliced_losses_are_those_of_editing_the_stream(audit, tiny_model):
    model = lj.load_model(tiny_model)
    crosscoder = lj.load_crosscoder(audit[0])
    ids = np.array(model.tokenizer.encode(TEXT))
    ordinary = lj.encode_text(crosscoder, TEXT).ordinary
    rebuilt = crosscoder.reconstruct(model.residuals(ids).swapaxes(0, 1))

    def loss(at):
        def edit(layer, h):
            return np.where(ordinary[:, None], rebuilt[:, layer], h) if layer == at else h

        return -jax.nn.log_softmax(model.logits(ids, edit))[np.arange(len(ids) - 1), ids[1:]].mean()

    clean, spliced = spliced_losses(crosscoder, model, [ids])
    np.testing.assert_allclose([clean, *spliced], [loss(at) for at in range(-1, 4)], rtol=1e-4)


def test_tensorboard_and_the_metrics_file_hold_every_point_once(audit):
    (folder,) = audit[0].glob("stages/crosscoder-*")
    data = next(folder.glob("tensorboard/*")).read_bytes()
    points = {}
    while data:
        (size,) = struct.unpack_from("<Q", data)
        event = Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]
        for value in event.summary.value:
            points.setdefault(value.tag, []).append(value.simple_value)
    metrics = files.read_json(folder / "metrics.json")
    assert points["train/loss"] == pytest.approx(metrics["train"]["loss"])
    last_layer = [point[-1] for point in metrics["held_out"]["normalised_mse_by_layer"]]
    assert points["held_out/normalised_mse_by_layer/3"] == pytest.approx(last_layer)


def test_training_from_the_model_stores_no_activations_and_learns_as_well(
    audit, tiny_model, tmp_path
):
    config = tiny.config(tiny_model, crosscoder__source="model", crosscoder__buffer_tokens=4096)
    pipeline.run("crosscoder", config, tmp_path)
    assert not list(tmp_path.glob("stages/activations-*"))
    ours, stored = (
        files.read_json(f / "crosscoder.json")["held_out"] for f in (tmp_path, audit[0])
    )
    assert ours["normalised_mse"] == pytest.approx(stored["normalised_mse"], rel=0.2)
    norms = (lj.load_crosscoder(folder).tap.median_norms for folder in (tmp_path, audit[0]))
    np.testing.assert_allclose(*norms, rtol=1e-5)


def test_a_buffer_that_the_devices_cannot_hold_stays_on_the_host_and_trains_the_same(
    tiny_model, tmp_path, monkeypatch
):
    changes = {"source": "model", "buffer_tokens": 4096, "steps": 18}
    config = tiny.config(tiny_model, **{f"crosscoder__{key}": x for key, x in changes.items()})
    pipeline.run("crosscoder", config, tmp_path / "devices")
    assert pipeline.dry_run("crosscoder", config)[Place.DEVICE]["shuffle buffer"] == 4096 * 4 * 96

    monkeypatch.setattr("latent_jax.pipeline.stages.training._FULLEST", 0)
    monkeypatch.setattr("latent_jax.crosscoder.sources.DeviceBuffer", None)
    assert pipeline.dry_run("crosscoder", config)[Place.HOST]["shuffle buffer"] == 4096 * 4 * 96
    pipeline.run("crosscoder", config, tmp_path / "host")
    ours, theirs = (tmp_path / name / "crosscoder.safetensors" for name in ("host", "devices"))
    assert ours.read_bytes() == theirs.read_bytes()


def test_traces_resume_and_the_crosscoder_learns_from_them(tiny_model, tmp_path, monkeypatch):
    changes = {"generate": True, "max_documents": 20, "max_new_tokens": 16, "batch_size": 2}
    config = tiny.config(tiny_model, **{f"traces__{key}": x for key, x in changes.items()})
    asked = []
    write = models.write_traces

    def write_or_stop(model, problems, *rest):
        asked.append(problems)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return write(model, problems, *rest)

    monkeypatch.setattr(models, "write_traces", write_or_stop)
    with pytest.raises(KeyboardInterrupt):
        pipeline.run("traces", config, tmp_path)
    config.traces.batch_size = 4
    pipeline.run("crosscoder", config, tmp_path)
    assert list(map(len, asked)) == [8, 8, 12] and asked[0] != asked[1] == asked[2][:8]
    rows = list(
        map(json.loads, next(tmp_path.glob("stages/*/traces.jsonl")).read_text().splitlines())
    )
    learnt = files.read_json(tmp_path / "crosscoder.json")["traces"]
    assert learnt["documents"] == len(rows) > 10
    stored = [files.read_json(file)["shape"][0] for file in tmp_path.glob("*/*/activations.json")]
    assert stored.count(learnt["tokens"]) == 1  # The others are the corpus and its continuations.


def test_training_that_cannot_fit_is_refused_before_the_model_runs(
    tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(devices, "device_memory", lambda: 10**9)
    with pytest.raises(lj.InputError, match="GB on a device"):
        pipeline.run("audit", tiny.config(tiny_model, crosscoder__features=2**20), tmp_path)
    assert not list(tmp_path.glob("stages/*-*"))


def test_sensitivity_rows_equal_runs_with_those_settings(rerun, tiny_model):
    labels = ("strict", "plausible", "noise")
    (judged,) = RunFolder(rerun).stored("judge")
    rules = [rule | {"label": labels[i % 3]} for i, rule in enumerate(judged.table())]
    files.write_table(judged.file(".parquet"), rules)
    judged.finish(judged.summary(), **judged.record())  # SAL must notice that it has changed.
    pipeline.run("sal", tiny.config(tiny_model), rerun)
    rows = files.read_json(rerun / "sal.json")["sensitivity"]
    found = {(row["setting"], row["value"]): row["sal"] for row in rows}

    def expected(beta=1, bins=20):
        kept = [rule for rule in rules if rule["joint"] and rule["support"] >= 5]
        confidences = [(rule["joint"] + beta) / (rule["support"] + 2 * beta) for rule in kept]
        return pytest.approx(
            LabelledRules(kept).sal(np.array(confidences), slice(None), bins).value
        )

    assert found["sal.bins", 5] == expected(bins=5) != expected()
    assert found["rules.smoothing", 5] == expected(beta=5) != expected()
    others = np.load(next(rerun.glob("stages/*/levels.npz")))["others"]
    pipeline.run("rules", tiny.config(tiny_model, rules__threshold=0.6), rerun)
    verified = lj.load_run(rerun).features.query("feature == counted_as").index
    np.testing.assert_array_equal(others[1], np.load(rerun / "rules.npz")["levels"][:, verified])
