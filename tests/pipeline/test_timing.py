"""The times of a dry run follow from the sizes of the work and the rates of the device."""

import json

import pytest
import safetensors.numpy

from latent_jax import devices, pipeline, report
from latent_jax.pipeline import timing
from latent_jax.report.summary import Times
from latent_kernels import tuning
from tests import tiny


def about(folder):
    return json.loads((folder / "geometry.json").read_text())


@pytest.fixture
def forecast(tiny_model, monkeypatch):
    """The `Times` that a dry run describes."""
    described = []
    monkeypatch.setattr(report, "describe_needs", lambda *facts: described.append(facts[3]))

    def run(command, workdir=None, **changes):
        pipeline.dry_run(command, tiny.config(tiny_model, **changes), workdir)
        return described.pop()

    return run


def test_the_pass_counts_once_and_is_two_operations_a_weight_and_token(forecast, tiny_model, rerun):
    times = forecast("audit")
    assert not times.unknown
    stages = [name for line in times.work for name in line.split(", ")]
    assert {"baselines", "continuations", "crosscoder", "spans", "rules", "judge"} < set(stages)

    tensors = safetensors.numpy.load_file(tiny_model / "model.safetensors")
    weights = sum(tensor.size for name, tensor in tensors.items() if ".layers." in name)
    shape = json.loads((tiny_model / "config.json").read_text())
    corpus = about(rerun)["corpus"]
    # Scores and values, over the half of a document that an average token sees
    seen = corpus["tokens"] / corpus["documents"] / 2
    queries = len(tensors["model.layers.0.self_attn.q_proj.weight"])
    attention = shape["num_hidden_layers"] * 2 * queries * seen
    operations = times.work["geometry, sample, activations"]["model_operations"]
    assert operations == pytest.approx(2 * corpus["tokens"] * (weights + attention), rel=0.01)


def test_training_grows_with_its_steps_and_its_controls(forecast):
    once = forecast("sal").work["crosscoder"]
    assert once["encoder_operations"] == 2 * 40 * 256 * 4 * 24 * 64
    assert once["model_operations"] == 0
    longer = forecast("sal", crosscoder__steps=80, crosscoder__source="model").work["crosscoder"]
    assert longer["table_bytes"] == 2 * once["table_bytes"]
    assert longer["model_operations"] > 0
    with_controls = forecast("sal", score__controls=True).work["crosscoder"]
    assert with_controls["table_bytes"] == 3 * once["table_bytes"]


def test_a_judge_that_cannot_be_found_has_no_estimate(forecast, tmp_path):
    times = forecast("sal", judge__model=tmp_path)
    assert times.unknown == ["judge"] and "crosscoder" in times.work


def test_finished_work_takes_no_time(forecast, rerun):
    assert not forecast("audit", rerun).work


def test_rates_scale_with_the_devices_and_the_card(monkeypatch):
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    monkeypatch.setattr(devices, "kinds", lambda: ["NVIDIA A100-SXM4-80GB"] * 8)
    monkeypatch.setattr(devices, "local_count", lambda: 8)
    hardware, rates = timing.machine_rates()
    h100 = tuning.RATES().per_second
    assert hardware.startswith("8 × ") and "A100" in hardware
    assert rates.model_operations / h100.model_operations == pytest.approx(8 * 312 / 989, rel=0.03)
    assert rates.table_bytes / h100.table_bytes == pytest.approx(8 * 2039 / 3352, rel=0.03)
    assert rates.disk_bytes == h100.disk_bytes


def test_a_time_is_shown_with_the_work_and_rates_that_make_it(rerun):
    work = {"spans": {"encoder_operations": 6e12, "disk_bytes": 4e10, "compilations": 1}}
    rates = {"encoder_operations": 1e11, "disk_bytes": 1e9, "compilations": 1}
    text = report.describe_needs(about(rerun), "1 × cpu", {}, Times(work, rates, "a core", []), [])
    assert (
        "101 s  spans: encoder operations 6e+12 at 1e+11/s + disk bytes 4e+10 at 1e+09/s\n" in text
    )
    assert "Time: about 101 s" in text and "the rates of a core" in text
