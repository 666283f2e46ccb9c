"""`load_run`, `latent-jax status` and `latent-jax clean`."""

import shutil
import subprocess
import sys

import pytest

import latent_jax as lj
from latent_jax import commands, files
from latent_jax.cli import main
from tests import tiny
from tests.pipeline.helpers import computed, read


def names(folder):
    return {path.name.rpartition("-")[0] for path in folder.glob("stages/*-*")}


def test_the_tables_hold_the_published_results_under_one_numbering(audit):
    run = lj.load_run(audit[0])
    geometry = read(audit[0], "geometry")
    assert run.profiles["omega_mean"].tolist() == geometry["ordinary"]["omega_mean"]
    assert run.profiles["effective_rank_all"].tolist() == geometry["all"]["effective_rank"]
    top = sum(min(count, 100) for count in read(audit[0], "rules")["num_rules"].values())
    assert run.rules["sampled"].sum() == 40 and run.rules["top"].sum() == top > 100
    assert run.rules.query("not sampled")["label"].isna().all()
    for rule in run.rules.itertuples():
        assert run.features.loc[rule.conclusion, "description"] == rule.conclusion_text
        assert run.features.loc[list(rule.premises), "description"].tolist() == rule.premise_texts


def test_reading_a_run_needs_no_jax(audit):
    script = (
        "import sys, latent_jax as lj; from latent_jax.cli import main;"
        "run = lj.load_run(sys.argv[1]); run.profiles, run.features, run.rules;"
        "assert main(['status', sys.argv[1]]) == 0 and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, audit[0]], check=True, capture_output=True)


def test_what_is_not_there_is_named(tiny_model, tmp_path):
    with pytest.raises(lj.InputError, match="not a run folder"):
        lj.load_run(tiny_model)
    run = lj.audit({"model.name": tiny_model, "data.max_documents": 3}, tmp_path, "activations")
    with pytest.raises(lj.InputError, match="run latent-jax rules"):
        _ = run.rules


@pytest.mark.parametrize("command", ["audit", "law t.csv", "compare run", "sheet s.csv", "status"])
def test_a_bucket_is_not_taken_for_a_folder(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("model,sal,accuracy\na,0.1,0.3\nb,0.2,0.5\n")
    assert main([*command.split(), "--workdir=gs://bucket/run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "gs://" in line and [file.name for file in tmp_path.iterdir()] == ["t.csv"]


def test_status_gives_settings_stages_commands_and_size(audit, capsys):
    assert main(["status", str(audit[0])]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = {line.split()[0]: line.split() for line in lines if line}
    assert "  crosscoder.features=64" in lines
    assert float(rows["crosscoder"][2]) == pytest.approx(
        read(audit[0], "crosscoder")["seconds"], abs=0.06
    )
    assert rows["audit"][5] == str(read(audit[0], "judge")["spent"]["requests"])
    assert lines[-1] == f"The folder takes {files.disk_use(audit[0]) / 1e6:.1f} MB."


def test_clean_frees_what_can_be_computed_again_and_no_result(rerun):
    before = files.disk_use(rerun)
    rules = lj.load_run(rerun).rules
    would = commands.clean(rerun, dry_run=True)
    assert files.disk_use(rerun) == before
    assert commands.clean(rerun) == would and len(would) == 4
    assert files.disk_use(rerun) == pytest.approx(before - sum(would.values()), abs=1000)
    assert not {"activations", "sample"} & names(rerun)
    lj.audit({}, rerun)
    assert not computed(rerun)
    assert lj.audit({"features.max_explained": 1000}, rerun).rules.equals(rules)


def test_only_when_told_does_clean_remove_other_settings(rerun):
    first = next(rerun.glob("stages/judge-*"))
    lj.audit({"rules.min_support": 6}, rerun)
    files.write_json(first / "agreement.json", {"labels": {"r1": "noise"}})
    answers = (rerun / "stages/answers.jsonl").read_bytes()
    assert main(["clean", str(rerun)]) == 0
    assert len(list(rerun.glob("stages/rules-*"))) == 2
    assert main(["clean", str(rerun), "--all"]) == 0
    assert len(list(rerun.glob("stages/rules-*"))) == 1
    assert (first / "agreement.json").exists()
    assert (rerun / "stages/answers.jsonl").read_bytes() == answers
    assert [entry["command"] for entry in lj.audit({}, rerun).history[-3:]] == [
        "clean",
        "clean",
        "audit",
    ]
    assert not computed(rerun)


@pytest.mark.parametrize("gone", ["model", "model/model.safetensors", "c.txt"])
def test_residuals_that_cannot_be_computed_again_stay(gone, tiny_model, tmp_path):
    (tmp_path / "c.txt").write_text("one two\nthree\n")
    model = shutil.copytree(tiny_model, tmp_path / "model")
    lj.audit(tiny.config(model, data__path=tmp_path / "c.txt"), tmp_path / "run", "activations")
    (tmp_path / gone).rename(tmp_path / "elsewhere")
    assert not commands.clean(tmp_path / "run")
    assert commands.clean(tmp_path / "run", everything=True) and not names(tmp_path / "run")


def test_the_top_of_a_folder_opens_without_its_stages(rerun, audit):
    shutil.rmtree(rerun / "stages")
    assert lj.load_run(rerun).rules.equals(lj.load_run(audit[0]).rules)


def test_no_command_changes_a_folder_without_its_stages(rerun, tmp_path):
    sheet = commands.export_sheet(rerun, tmp_path / "sheet.csv")
    sheet.write_bytes(sheet.read_bytes().replace(b',""\r', b",noise\r"))
    shutil.rmtree(rerun / "stages")
    before = {file: file.stat().st_mtime_ns for file in rerun.rglob("*")}
    for command in ["agreement", str(sheet)], ["clean"], ["sal"]:
        assert main([*command, f"--workdir={rerun}"]) == 2
    assert before == {file: file.stat().st_mtime_ns for file in rerun.rglob("*")}
