"""Folders that commit 0231ab5 wrote open whole.

`folders/released.tar.xz` holds a tiny model, a corpus and two runs, less their pages. Never make
it again. `served` is an audit with all analyses, a judge on a server and a person's sheet; it also
holds a finished run with `crosscoder.sparsity=0.02`, and training from the model that stopped at
step 13 of 20. `local` has the model's own traces and a local judge.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import latent_jax as lj
from latent_jax import files
from latent_jax.cli import main
from latent_jax.crosscoder.tracking import Tracker
from latent_jax.oracle import EndpointBackend, Oracle, RuleText, known_rules
from latent_jax.oracle.tasks import rule_prompt
from tests.oracle import mock_server
from tests.pipeline.helpers import competent, computed, halve, read, unpack

SERVED = Path("served")
LOCAL = Path("local")
# The methods of these commands are still those of that commit.
COMMANDS = {SERVED: "geometry", LOCAL: "spans"}
OLDER = ["features", "rules", "judge", "sal"]


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    unpack("released", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    """On another port than the one that the folder names."""
    with mock_server.serve(competent) as own:
        yield own


def findings(run):
    dropped = ("record", "checksum", "settings", "kernels")
    kept = {n: {k: v for k, v in own.items() if k not in dropped} for n, own in run.results.items()}
    return kept | {"agreement": run.results.get("agreement", {}).get("labels")}


def test_reading_a_folder_changes_nothing(capsys):
    before = {file: file.stat().st_mtime_ns for file in SERVED.rglob("*")}
    run = lj.load_run(SERVED)
    assert (len(run.profiles), len(run.features), run.rules["sampled"].sum()) == (4, 32, 146)
    assert main(["status", "served"]) == main(["compare", "served", "local", "--workdir=out"]) == 0
    assert main(["sal", "--workdir=served", "--dry-run"]) == 0
    assert "crosscoder.steps=20" in capsys.readouterr().out
    assert before == {file: file.stat().st_mtime_ns for file in SERVED.rglob("*")}


@pytest.mark.parametrize("folder", COMMANDS, ids=str)
@pytest.mark.parametrize("inputs", ["in place", "copied", "gone"])
def test_every_result_stands_and_nothing_is_computed(folder, inputs, empty_hub):
    before = lj.load_run(folder)
    expected = findings(before), before.rules
    weights = (folder / "crosscoder.safetensors").read_bytes()
    answers = (folder / "stages/answers.jsonl").read_bytes()
    if inputs == "copied":
        for file in Path("tiny").iterdir():
            os.utime(file)
    if inputs == "gone":
        shutil.rmtree("tiny")
        Path("problems.jsonl").unlink()
    for _ in range(2):
        run = lj.audit({}, folder, COMMANDS[folder])
        assert not computed(folder) and not empty_hub.requests and run.outdated == OLDER
        assert findings(run) == expected[0] and run.rules.equals(expected[1])
    assert (folder / "crosscoder.safetensors").read_bytes() == weights
    assert (folder / "stages/answers.jsonl").read_bytes().startswith(answers)


def test_a_fine_tune_in_the_old_place_is_not_taken_for_the_old_model():
    file = Path("tiny/model.safetensors")
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tuned = np.frombuffer(content[start:], np.float32) * np.float32(1.001)
    file.write_bytes(content[:start] + tuned.tobytes())
    with pytest.raises(lj.InputError, match="another model"):
        lj.audit({}, SERVED)


@pytest.mark.parametrize("folder", COMMANDS, ids=str)
def test_todays_method_keeps_the_crosscoder_and_pays_for_no_answer_again(folder, server):
    weights = (folder / "crosscoder.safetensors").read_bytes()
    before = lj.load_run(folder)
    run = lj.audit({"judge.url": server.url} if folder == SERVED else {}, folder, "sal")
    assert not run.outdated and "score" in run.results["sal"]
    assert not {"traces", "crosscoder", "spans"} & set(computed(folder))
    assert (folder / "crosscoder.safetensors").read_bytes() == weights
    labelled = before.rules.dropna(subset="label")
    paid = map(RuleText, labelled["premise_texts"].map(tuple), labelled["conclusion_text"])
    asked = {body["messages"][-1]["content"] for _, body in server.requests}
    assert not asked & set(map(rule_prompt, [*paid, *known_rules()]))
    assert len(list(folder.glob("stages/judge-*/judge.parquet"))) > 1


def test_a_verdict_of_the_older_method_is_shown_as_withdrawn():
    run = lj.audit({}, SERVED, "geometry")
    page = run.report.read_text()
    assert f"The verdict was {run.results['sal']['verdict']}, and is withdrawn." in page
    assert f"SAL is {run.results['sal']['sal']:.3f}" in page and "predicts" not in page


def test_without_the_model_todays_method_is_refused_and_every_result_stands(server, empty_hub):
    expected = findings(lj.load_run(SERVED))
    shutil.rmtree("tiny")
    assert main(["sal", "--workdir=served", f"--config.judge.url={server.url}"]) == 2
    assert findings(lj.load_run(SERVED)) == expected


def test_a_file_of_answers_opens_without_its_folder():
    backend = EndpointBackend(read(SERVED, "config")["config"]["judge"]["url"], "m")
    backend.ask = pytest.fail
    judgements = Oracle(backend, SERVED / "stages/answers.jsonl").label(known_rules())
    assert [judgement.label for judgement in judgements] == list(known_rules().values())


def test_results_of_other_settings_come_back_with_those_settings():
    other = {"crosscoder.sparsity": 0.02, "judge.rules": 40, "judge.max_rules": 40}
    run = lj.audit(other, SERVED, "geometry")
    assert not computed(SERVED) and run.results["rules"]["num_rules"] == {"1": 51, "2": 163}
    assert "agreement" not in run.results and run.outdated == OLDER


def test_stopped_training_goes_on_from_its_checkpoint(monkeypatch):
    steps = []
    advance = Tracker.advance
    monkeypatch.setattr(Tracker, "advance", lambda *own: steps.append(advance(*own)))
    lj.audit({"crosscoder.source": "model", "crosscoder.buffer_tokens": 512}, SERVED, "crosscoder")
    assert len(steps) == 10


def test_the_published_levels_get_one_numbering():
    with np.load(SERVED / "rules.npz") as old:
        levels = dict(zip(old["features"], old["levels"].T, strict=True))
    lj.audit({}, SERVED, "geometry")
    for feature, column in enumerate(np.load(SERVED / "rules.npz")["levels"].T):
        np.testing.assert_array_equal(column, levels.get(feature, 0))


def test_damage_from_before_the_upgrade_is_mended_or_made_again():
    keys = read(SERVED, "config")["stages"]
    weights = (SERVED / "crosscoder.safetensors").read_bytes()
    halve(SERVED / "stages" / keys["crosscoder"] / "crosscoder.safetensors")
    halve(SERVED / "stages" / keys["activations"] / "activations.values")
    shutil.rmtree(SERVED / "stages" / keys["features"])
    assert "features" in lj.audit({}, SERVED, "activations").results
    assert computed(SERVED) == ["activations"]
    assert (SERVED / "crosscoder.safetensors").read_bytes() == weights


@pytest.mark.parametrize("step", [1, 3, 12, 20, 24])
def test_an_upgrade_that_is_stopped_is_finished_by_the_next_command(step, monkeypatch):
    expected = findings(lj.load_run(SERVED))
    written = []
    write = files.write_json

    def write_or_stop(*arguments):
        written.append(arguments[0])
        if len(written) == step:
            raise KeyboardInterrupt
        write(*arguments)

    monkeypatch.setattr(files, "write_json", write_or_stop)
    monkeypatch.setattr("latent_jax.pipeline.publishing.write_report", lambda _: None)
    assert main(["geometry", "--workdir=served"]) == 130
    assert findings(lj.audit({}, SERVED, "geometry")) == expected and not computed(SERVED)


def test_a_key_that_was_let_into_the_folder_is_taken_out():
    config = read(SERVED, "config")
    config["config"]["judge"]["api_key_env"] = "sk-leaked"
    (SERVED / "config.json").write_text(json.dumps(config))
    (SERVED / "report.html").write_text("sk-leaked")
    lj.audit({}, SERVED, "geometry")
    assert not any(b"sk-leaked" in f.read_bytes() for f in SERVED.rglob("*") if f.is_file())


def test_a_copied_model_is_recognised_while_other_settings_change():
    shutil.copytree("tiny", "copy", copy_function=shutil.copyfile)
    lj.audit({"model.name": "copy", "data.max_length": 20}, SERVED, "activations")
    lj.audit({"data.max_length": 48}, SERVED, "geometry")
    assert not computed(SERVED)


def test_a_touched_model_is_recognised_by_its_crosscoder_alone():
    for activations in LOCAL.glob("stages/activations-*"):
        shutil.rmtree(activations)
    os.utime("tiny/model.safetensors")
    lj.audit({}, LOCAL, "spans")
    assert not computed(LOCAL)


def test_cleaning_keeps_what_may_be_needed_when_the_model_is_out_of_reach(empty_hub):
    shutil.rmtree("tiny")
    assert main(["clean", "served", "--dry-run"]) == 2 and "memory" not in read(SERVED, "config")
    assert main(["clean", "served"]) == 0 and list(SERVED.glob("stages/activations-*"))
    assert main(["clean", "served", "--all"]) == 0 and not empty_hub.requests
    assert list(SERVED.glob("stages/crosscoder-*/checkpoints/10"))
    assert np.load(SERVED / "rules.npz")["levels"].shape[1] == 32
