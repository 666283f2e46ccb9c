"""Stored files that are cut short, changed or gone never reach a result."""

import shutil

import pytest

import latent_jax as lj
from latent_jax import commands
from latent_jax.pipeline.store.folder import RunFolder
from tests.pipeline.helpers import computed, halve, read


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def top(folder):
    kinds = (".json", ".npz", ".parquet", ".safetensors")
    files = [file for file in folder.iterdir() if file.suffix in kinds and file.stem != "config"]
    return {file.name: file.read_bytes() for file in files}


@pytest.mark.parametrize("damage", [halve, flip, lambda file: file.unlink()])
@pytest.mark.parametrize("place", ["stages/{stage}-*/{name}", "{name}"], ids=["stored", "on top"])
def test_the_good_copy_of_every_published_file_survives(rerun, place, damage):
    before = top(rerun)
    for name in before:
        (file,) = rerun.glob(place.format(stage=name.partition(".")[0], name=name))
        damage(file)
    lj.audit({}, rerun)
    assert top(rerun) == before and not computed(rerun)
    assert all(result.is_whole() for result in RunFolder(rerun).stored())


def test_the_good_copy_survives_a_change_of_settings(rerun):
    weights = (rerun / "crosscoder.safetensors").read_bytes()
    halve(next(rerun.glob("stages/*/crosscoder.safetensors")))
    lj.audit({"crosscoder.steps": 2}, rerun, "activations")
    lj.audit({"crosscoder.steps": 40}, rerun, "crosscoder")
    assert (rerun / "crosscoder.safetensors").read_bytes() == weights and not computed(rerun)


@pytest.mark.parametrize(
    ("name", "damage", "again"),
    [
        ("activations.values", halve, ["activations"]),
        ("activations.values", flip, ["activations"]),
        ("activations.npz", lambda file: file.unlink(), ["activations"]),
        ("spans.parquet", flip, ["spans"]),
        ("spans.json", halve, ["spans"]),
    ],
)
def test_a_file_with_no_second_copy_is_made_again_before_it_is_read(rerun, name, damage, again):
    rules = lj.load_run(rerun).rules
    damage(next(rerun.glob(f"stages/*/{name}")))
    run = lj.audit({"features.max_explained": 1000}, rerun, "sal")
    assert set(computed(rerun)) == {
        *again,
        "features",
        "levels",
        "rules",
        "judge",
        "measures",
        "sal",
    }
    assert run.rules.equals(rules)


def test_a_crosscoder_that_is_lost_with_its_checkpoint_is_trained_again(rerun):
    weights = (rerun / "crosscoder.safetensors").read_bytes()
    for file in *rerun.rglob("crosscoder.safetensors"), *rerun.glob("stages/*/checkpoints/**/d/*"):
        halve(file)
    lj.audit({}, rerun, "sal")
    assert computed(rerun) == ["crosscoder"]  # It came out the same, so what follows stands.
    assert (rerun / "crosscoder.safetensors").read_bytes() == weights


def test_what_was_made_from_a_lost_crosscoder_is_not_kept_for_another(rerun, monkeypatch):
    shutil.rmtree(next(rerun.glob("stages/crosscoder-*")))
    train = lj.crosscoder.train_from

    def otherwise(source, settings, *rest, **options):  # As another device would
        return train(source, settings.model_copy(update={"seed": 7}), *rest, **options)

    monkeypatch.setattr("latent_jax.crosscoder.train_from", otherwise)
    assert "sal" not in lj.audit({}, rerun, "crosscoder").results
    lj.audit({}, rerun, "sal")
    assert computed(rerun) == ["spans", "features", "levels", "rules", "judge", "measures", "sal"]


@pytest.mark.parametrize("name", ["config.json", "stages/config.json"])
def test_the_settings_outlive_one_of_their_copies(rerun, name):
    settings = read(rerun, "config")["config"]
    halve(rerun / name)
    lj.audit({}, rerun)
    assert read(rerun, "config")["config"] == settings and not computed(rerun)


def test_a_sheets_labels_and_the_figures_outlive_damage(rerun):
    sheet = commands.export_sheet(rerun, rerun / "sheet.csv")
    sheet.write_bytes(sheet.read_bytes().replace(b',""\r', b",noise\r"))
    commands.score_sheet(rerun, sheet)
    kept = {name: (rerun / name).read_bytes() for name in ("agreement.json", "figures/spectra.png")}
    for damaged in "stages/*/agreement.json", "figures/spectra.png", "stages/figures.json":
        halve(next(rerun.glob(damaged)))
        lj.audit({}, rerun)
        assert kept == {name: (rerun / name).read_bytes() for name in kept}
