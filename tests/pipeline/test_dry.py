import json
from pathlib import Path

import pytest

from latent_jax import pipeline
from latent_jax.cli import main
from latent_jax.config import load_config
from tests import tiny

CONFIGS = sorted(file.stem for file in (Path(__file__).parents[2] / "configs").glob("[a-z]*.py"))


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_has_a_dry_run_that_fetches_no_weights_or_data(
    name, tiny_model, empty_hub, capsys
):
    empty_hub.publish(tiny_model)
    assert main(["audit", f"--config={name}", "--config.model.name=lab/tiny", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Memory of each device", "Disk", "requests"))
    assert empty_hub.downloads() == {"config.json", "tokenizer.json", "chat_template.jinja"}
    assert not any("datasets" in path for path in empty_hub.requests)


def test_the_forecast_is_what_a_run_takes(audit, tiny_model, caplog):
    caplog.set_level("INFO", "latent_jax")
    disk = pipeline.dry_run("audit", tiny.config(tiny_model))["Disk"]
    stored = [file.stat().st_size for file in audit[0].glob("stages/*/activations.values")]
    assert disk["activations"] == 2 * max(stored)  # The model's own text is taken to be as long.
    assert 6 * (audit[0] / "crosscoder.safetensors").stat().st_size == pytest.approx(
        disk["checkpoints"], rel=0.1
    )
    spent = json.loads((audit[0] / "judge.json").read_text())["spent"]["requests"]
    assert "about 170 requests" in caplog.text and 96 < spent <= 136


def test_large_batches_are_counted_and_impossible_ones_refused_first(tiny_model, tmp_path, capsys):
    config = tiny.config(tiny_model, crosscoder__batch_tokens=2_000_000)
    host = pipeline.dry_run("sal", config)["Memory of the host"]
    assert sum(host.values()) == pytest.approx(2_000_000 * 4 * 24 * 4, rel=0.1)
    flags = ["sal", *tiny.flags(tiny_model, crosscoder__batch_tokens=10**10)]
    assert main([*flags, "--dry-run"]) == 0
    assert "it would be refused" in capsys.readouterr().out
    assert main([*flags, f"--workdir={tmp_path}"]) == 2
    assert "lower config.crosscoder.batch_tokens" in capsys.readouterr().err
    assert not list(tmp_path.glob("stages/*-*"))


def test_a_dry_run_takes_a_folders_settings_and_changes_nothing(rerun):
    before = {file: file.stat().st_mtime_ns for file in rerun.rglob("*")}
    assert not any(pipeline.dry_run("sal", {}, rerun).values())
    disk = pipeline.dry_run("sal", {"crosscoder.steps": 9}, rerun)["Disk"]
    assert disk == {"checkpoints": 6 * 8 * 4 * 64 * 24, "levels, at most": 60 * 64 * 8}
    assert before == {file: file.stat().st_mtime_ns for file in rerun.rglob("*")}


def test_a_control_changes_one_thing_in_the_config_that_it_names():
    base, seed, random = (
        load_config(f"{name}one_gpu:m") for name in ("", "control_seed:", "control_random:")
    )
    assert (seed.crosscoder.seed, random.model.random_weights) == (1, True)
    seed.crosscoder.seed = None
    random.model.random_weights = False
    assert base.model.name == "m" and base.to_dict() == seed.to_dict() == random.to_dict()
