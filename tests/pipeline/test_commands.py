"""Whole runs, and what a second run in the same folder keeps, redoes and refuses."""

import shutil

import numpy as np
import pytest

import latent_jax as lj
from latent_jax import files, pipeline
from latent_jax.pipeline.store.folder import RunFolder
from tests import tiny
from tests.oracle import mock_server
from tests.pipeline.helpers import KNOWN, competent, papers_sal, read


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("stages/*/*.json")}


def test_an_audit_leaves_the_documented_files(audit):
    folder, printed = audit
    geometry, sal, config = (read(folder, name) for name in ("geometry", "sal", "config"))
    for key in ("omega_mean", "omega_var", "effective_rank", "participation_ratio", "tokens"):
        assert len(geometry["all"][key]) == len(geometry["ordinary"][key]) == 4
    assert {"sal", "plug_in", "interval", "null_p_value"} <= sal.keys()
    assert sal["verdict"] == "undetermined" and not sal["judge_check"]["competent"]
    assert geometry["corpus"]["synthetic"] and sal["corpus"]["synthetic"]
    assert set(config["kernels"]["rules"].values()) == {"xla"}
    assert printed.index("Effective rank") < printed.index("crosscoder") < printed.index("Verdict")
    assert printed.endswith(f"Report: {folder / 'report.html'}\n")


def test_judged_rules_carry_the_counts_and_descriptions_of_their_features(audit):
    levels = np.load(audit[0] / "rules.npz")["levels"].T
    features = {row["feature"]: row for row in files.read_table(audit[0] / "features.parquet")}
    judged = files.read_table(audit[0] / "judge.parquet")
    assert len(judged) == 40 and {len(rule["premises"]) for rule in judged} == {1, 2}
    for rule in judged:
        latest = np.min([levels[p] for p in rule["premises"]], 0)
        q = levels[rule["conclusion"]]
        assert (rule["support"], rule["joint"]) == (
            (latest > 0).sum(),
            ((latest > q) & (q > 0)).sum(),
        )
        assert rule["premise_texts"] == [features[p]["description"] for p in rule["premises"]]
        assert features[rule["conclusion"]]["passed"]


def test_counting_the_published_levels_names_features_as_the_report_does(audit):
    registry = lj.count_rules(np.load(audit[0] / "rules.npz")["levels"], 5)
    top = files.read_table(audit[0] / "rules.parquet")
    found = [
        (list(rule.premises), rule.conclusion) for n in (1, 2) for rule in registry.top(n, 100)
    ]
    assert found == [(rule["premises"], rule["conclusion"]) for rule in top] != []


def test_spans_leave_out_sinks(audit):
    features = files.read_table(audit[0] / "features.parquet")
    spans = [span for row in features for span in row["spans"]]
    assert any(tiny.SINK in span for span in spans)
    assert all(len(span) > 1 and span[-1] != tiny.SINK for span in spans)


def test_a_larger_budget_extends_the_sample_and_retrains_nothing(rerun, tiny_model):
    before = stamps(rerun)
    judged = files.read_table(rerun / "judge.parquet")
    shutil.rmtree(next(rerun.glob("stages/activations-*")))  # Users may, to free the disk.
    pipeline.run("audit", tiny.config(tiny_model, judge__rules=50), rerun)
    after = stamps(rerun)
    assert {file.stem for file in after if after[file] != before.get(file)} == {
        "judge",
        "measures",
        "sal",
    }
    for short, long in zip(judged, files.read_table(rerun / "judge.parquet")[:40], strict=True):
        assert short | {"weight": long["weight"]} == long and long["weight"] <= short["weight"]


def test_other_settings_hide_old_results_and_destroy_none(rerun, tiny_model):
    before = stamps(rerun)
    sal = read(rerun, "sal")
    pipeline.run("rules", tiny.config(tiny_model, rules__threshold=5.0), rerun)
    assert not (rerun / "sal.json").exists() and not (rerun / "figures/confidences.png").exists()
    assert "Verdict" not in (rerun / "report.html").read_text()
    assert before.items() <= stamps(rerun).items()
    pipeline.run("geometry", tiny.config(tiny_model), rerun)
    assert read(rerun, "sal") == sal


def test_a_competent_endpoint_is_asked_once_and_its_key_is_not_stored(
    rerun, tiny_model, monkeypatch, capsys
):
    monkeypatch.setenv("LATENT_JAX_API_KEY", "sk-private")
    with mock_server.serve(competent) as server:
        config = tiny.config(tiny_model, judge__url=server.url, judge__model="m", judge__rules=200)
        pipeline.run("sal", config, rerun)
        asked = len(server.requests)
        pipeline.run("sal", config, rerun)
        assert len(server.requests) == asked > len(KNOWN)
    judged = files.read_table(rerun / "judge.parquet")
    sal = read(rerun, "sal")
    assert sal["judge_check"]["balanced_accuracy"] == 1
    assert sal["plug_in"] == pytest.approx(papers_sal(judged))
    assert "sk-private" not in "".join(capsys.readouterr())
    assert not any(
        b"sk-private" in file.read_bytes() for file in rerun.rglob("*") if file.is_file()
    )


def test_a_wrong_key_stops_the_run_before_the_model_runs(tiny_model, tmp_path):
    with mock_server.serve(lambda _: mock_server.failure(401)) as server:
        config = tiny.config(tiny_model, judge__url=server.url)
        with pytest.raises(lj.InputError, match="LATENT_JAX_API_KEY"):
            pipeline.run("audit", config, tmp_path)
    assert not list(tmp_path.glob("stages/*-*"))


def test_a_run_with_no_rules_is_undetermined(rerun, tiny_model):
    pipeline.run("sal", tiny.config(tiny_model, rules__min_support=1000), rerun)
    assert read(rerun, "sal")["sal"] is None and read(rerun, "sal")["verdict"] == "undetermined"


def test_a_second_run_cannot_enter_a_folder_that_is_in_use(tiny_model, tmp_path):
    RunFolder(tmp_path).create(())
    with RunFolder(tmp_path).claim(), pytest.raises(lj.InputError, match="another run"):
        pipeline.run("geometry", tiny.config(tiny_model), tmp_path)


def test_a_folder_of_other_files_is_not_overwritten(tiny_model):
    before = (tiny_model / "config.json").read_bytes()
    with pytest.raises(lj.InputError, match="not a run folder"):
        pipeline.run("geometry", tiny.config(tiny_model), tiny_model)
    assert (tiny_model / "config.json").read_bytes() == before


def test_a_failed_write_keeps_the_old_file(tmp_path):
    files.write_json(tmp_path / "a.json", {"value": 1})
    with pytest.raises(OSError), files.replacing(tmp_path / "a.json") as file:
        file.write(b"{")
        raise OSError("No space left on device")
    assert files.read_json(tmp_path / "a.json")["value"] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["a.json"]


def test_a_users_own_files_in_the_folder_are_left_alone(rerun, tiny_model):
    for name in ("traces.parquet", "geometry.parquet", "figures/mine.png"):
        (rerun / name).write_text(name)
    pipeline.run("sal", tiny.config(tiny_model, sal__threshold=0.2), rerun)
    assert (rerun / "traces.parquet").exists() and (rerun / "geometry.parquet").exists()
    assert (rerun / "figures/mine.png").exists()


def test_an_interrupted_audit_keeps_the_report_of_its_geometry(tiny_model, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("latent_jax.crosscoder.top_spans", stop)
    with pytest.raises(KeyboardInterrupt):
        pipeline.run("audit", tiny.config(tiny_model), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Ω by depth" in page and str(tiny_model.parent) not in page
