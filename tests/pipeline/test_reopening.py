"""A folder remembers its settings and inputs, and later commands need little else."""

import json
import os
import shutil

import pytest

import latent_jax as lj
from latent_jax import devices
from latent_jax.cli import main
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.text.corpus import builtin_corpus
from tests import tiny
from tests.oracle import mock_server
from tests.pipeline.helpers import competent, computed, read


@pytest.fixture
def here(tiny_model, tmp_path, monkeypatch):
    """A trained crosscoder, of a model and a corpus that are named by relative paths."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, tmp_path / "models" / "mine")
    pairs = [text.split("\n", 1) for text in builtin_corpus(60).documents]
    lines = [json.dumps({"problem": first, "solution": rest}) + "\n" for first, rest in pairs]
    (tmp_path / "c.jsonl").write_text("".join(lines))
    flags = tiny.flags("models/mine", data__path="c.jsonl", judge__model=tiny_model)
    assert main(["crosscoder", *flags, "--workdir=run"]) == 0
    return tmp_path


def change_one_weight(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))


def test_the_documented_command_changes_the_judge_and_nothing_else(rerun, capsys):
    before = lj.load_run(rerun).config.to_dict()
    with mock_server.serve(competent) as server:
        flags = [f"--config.judge.url={server.url}", "--config.judge.model=m"]
        assert main(["sal", *flags, f"--workdir={rerun}"]) == 0
    run = lj.load_run(rerun)
    before["judge"] |= {"url": server.url, "model": "m"}
    assert run.config.to_dict() == before
    assert computed(rerun) == ["judge", "measures", "sal"] and "geometry" in run.results
    assert run.history[-1]["judge"] == {
        "requests": len(server.requests),
        "tokens": 100 * len(server.requests),
    }
    assert (
        "Changed from the folder's settings: judge.model=m, judge.url=…" in capsys.readouterr().out
    )


def test_a_judge_on_another_port_is_asked_nothing_twice(rerun):
    with mock_server.serve(competent) as first, mock_server.serve(competent) as second:
        lj.audit({"judge.url": first.url, "judge.model": "m"}, rerun)
        lj.audit({"judge.url": second.url}, rerun)
        assert not second.requests and not computed(rerun)
        lj.audit({"judge.rules": 50, "judge.max_rules": 50}, rerun)
    prompts = [body["messages"][-1]["content"] for _, body in first.requests + second.requests]
    assert second.requests and len(prompts) == len(set(prompts))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config.model.name=other", "another model"),
        ("--config.model.random_weights=true", "another model"),
        ("--config.data.path=other.txt", "another corpus"),
    ],
)
def test_another_model_or_corpus_needs_a_flag_that_says_so(
    flag, cause, rerun, tiny_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    change_one_weight(shutil.copytree(tiny_model, tmp_path / "other"))
    (tmp_path / "other.txt").write_text("one two\nthree\n")
    before = {
        name: (rerun / name).read_bytes() for name in ("config.json", "report.html", "sal.json")
    }
    assert main(["activations", flag, f"--workdir={rerun}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "--switch-inputs" in line
    assert before == {name: (rerun / name).read_bytes() for name in before}

    assert main(["activations", flag, "--switch-inputs", f"--workdir={rerun}"]) == 0
    assert computed(rerun) == ["activations"] and not lj.load_run(rerun).results
    back = {"model.name": tiny_model, "model.random_weights": False, "data.path": None}
    lj.audit(back, rerun, switch_inputs=True)
    assert not computed(rerun) and (rerun / "sal.json").read_bytes() == before["sal.json"]


def test_an_edited_corpus_is_named_and_measured_again_when_asked(tiny_model, tmp_path):
    (tmp_path / "c.txt").write_text("one two\nthree\n")
    config = tiny.config(tiny_model, data__path=tmp_path / "c.txt", geometry__analyses="")
    assert lj.audit(config, tmp_path / "run", "geometry").profiles["tokens_all"][0] == 12
    (tmp_path / "c.txt").write_text("one two\nthree four\n")
    with pytest.raises(lj.InputError, match=r"c\.txt is another corpus"):
        lj.audit({}, tmp_path / "run", "geometry")
    with pytest.raises(lj.InputError, match="another corpus"):
        lj.audit({"seed": 1, "data.max_documents": 9}, tmp_path / "run", "geometry")
    run = lj.audit({}, tmp_path / "run", "geometry", switch_inputs=True)
    assert run.profiles["tokens_all"][0] == 17


def test_more_documents_of_the_same_corpus_need_no_flag(rerun):
    lj.audit({"data.max_documents": 61}, rerun, "activations")
    assert read(rerun, "config")["corpus"]["documents"] == 61


def test_touched_or_moved_files_are_the_same_and_changed_ones_are_not(here, monkeypatch):
    os.utime(here / "models/mine/model.safetensors", (1, 1))
    monkeypatch.chdir(here / "models")
    lj.audit({}, "../run", "crosscoder")
    assert not computed(here / "run")
    moved = shutil.move(here / "models/mine", here / "moved")
    lj.audit(
        {"model.name": moved, "data.path": shutil.move(here / "c.jsonl", "d.jsonl")},
        "../run",
        "crosscoder",
    )
    assert not computed(here / "run")
    change_one_weight(here / "moved")
    with pytest.raises(lj.InputError, match="another model"):
        lj.audit({}, "../run", "crosscoder")


def test_a_fine_tune_with_the_same_sizes_and_times_is_another_model(here):
    file = here / "models/mine/model.safetensors"
    before = file.stat()
    file.write_bytes(file.read_bytes()[:-8000] + bytes(8000))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(lj.InputError, match="another model"):
        lj.audit({}, "run", "crosscoder")


@pytest.mark.parametrize("gone", ["mine", "mine/model.safetensors"])
def test_stages_after_training_need_no_model(gone, here, audit, empty_hub):
    (here / "models" / gone).rename(here / "elsewhere")
    run = lj.audit({}, "run", "sal")
    assert computed("run") == ["spans", "features", "levels", "rules", "judge", "measures", "sal"]
    assert run.rules.equals(lj.load_run(audit[0]).rules)
    with pytest.raises(lj.InputError, match=r"missing|no weights"):
        lj.audit({"crosscoder.steps": 5}, "run", "sal")
    assert lj.load_run("run").config.crosscoder.steps == 40 and run.report.exists()
    assert not empty_hub.requests


def test_judging_needs_no_corpus_either(here):
    lj.audit({}, "run", "rules")
    (here / "c.jsonl").unlink()
    lj.audit({}, "run", "sal")
    assert computed("run") == ["judge", "measures", "sal"]


def test_a_run_in_bfloat16_is_judged_on_another_device(tiny_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "resolve_dtype", lambda dtype: dtype.replace("auto", "bfloat16"))
        lj.audit(tiny.config(tiny_model), tmp_path, "crosscoder")
    run = lj.audit(tiny.config(tiny_model), tmp_path, "sal")
    assert computed(tmp_path) == [
        "spans",
        "features",
        "levels",
        "rules",
        "judge",
        "measures",
        "sal",
    ]
    assert run.results["sal"]["model"]["dtype"] == "bfloat16"


def test_a_folder_keeps_to_its_commit_on_the_hub(tiny_model, tmp_path, empty_hub):
    empty_hub.publish(tiny_model)
    lj.audit(tiny.config(tiny_model, model__name="lab/tiny"), tmp_path, "activations")
    asked = len(empty_hub.requests)
    lj.audit({}, tmp_path, "activations")
    assert len(empty_hub.requests) == asked


def test_a_result_keeps_the_versions_and_devices_that_made_it(rerun, monkeypatch):
    monkeypatch.setattr(devices, "kinds", lambda: ["another"])
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99")
    results = lj.audit({"sal.threshold": 0.2}, rerun).results
    made = {
        name: (own["record"]["devices"], own["record"]["libraries"]["jax"])
        for name, own in results.items()
    }
    assert made.pop("sal") == (["another"], "99")
    assert all(devices == ["cpu"] and jax != "99" for devices, jax in made.values())


def test_a_new_method_marks_old_results_and_then_replaces_them(rerun, monkeypatch, capsys):
    monkeypatch.setitem(vars(STAGES["levels"]), "version", 99)
    assert lj.load_run(rerun).outdated == ["rules", "judge", "sal"]
    run = lj.audit({}, rerun, "geometry")
    assert run.outdated == ["rules", "judge", "sal"] and not computed(rerun)
    assert "By an older method: Verdict" in run.report.read_text()
    assert main(["status", str(rerun)]) == 0
    assert capsys.readouterr().out.count("by an older method") == 3

    run = lj.audit({}, rerun, "rules")
    assert computed(rerun) == ["levels", "rules"]
    assert not run.outdated and not {"judge", "sal"} & run.results.keys()
    run = lj.audit({}, rerun, "sal")
    assert run.history[-1]["judge"]["requests"] == 0
    assert "older method" not in run.report.read_text()


def test_an_old_result_is_not_shown_under_other_settings(rerun, monkeypatch):
    monkeypatch.setitem(vars(STAGES["levels"]), "version", 99)
    assert "rules" not in lj.audit({"rules.min_support": 9}, rerun, "features").results


def test_the_history_says_how_each_command_ended(rerun):
    assert main(["sal", "--config.judge.batch=true", f"--workdir={rerun}"]) == 3
    assert main(["sal", "--config.crosscoder.batch_tokens=10000000000", f"--workdir={rerun}"]) == 2
    history = lj.load_run(rerun).history
    assert [entry["outcome"] for entry in history] == ["finished", "awaiting answers", "failed"]
    assert history[0]["seconds"] > 1 and history[0]["disk_bytes"] > 10**6
    assert history[1]["changed"] == {"judge.batch": True} and history[1]["judge"]["requests"] > 96


def test_a_named_corpus_is_not_mixed_with_the_remembered_one(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(f"{name} one\n{name} two\n")
    lj.audit({"model.name": tiny_model, "data.mix": "a.txt,b.txt"}, "run", "activations")
    lj.audit({"data.path": "c.txt"}, "run", "activations", switch_inputs=True)
    assert read(tmp_path / "run", "config")["corpus"]["name"] == "c.txt"


def test_the_settings_that_a_reader_sees_are_those_that_count(rerun):
    config = read(rerun, "config")
    config["config"]["sal"]["threshold"] = 0.3
    (rerun / "config.json").write_text(json.dumps(config))
    assert lj.audit({}, rerun).results["sal"]["threshold"] == 0.3
