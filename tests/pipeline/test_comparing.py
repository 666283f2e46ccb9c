"""Comparisons of runs whose results were planted."""

import json
import math
import shutil
from unittest import mock

import numpy as np
import pytest

from latent_jax.cli import main
from latent_jax.report import rendering


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


@pytest.fixture
def runs(audit, tmp_path):
    folders = []
    for size, sal in {1: 0.03, 2: 0.2, 4: 0.22, 8: 0.4}.items():
        folder = shutil.copytree(
            audit[0], tmp_path / str(size), ignore=shutil.ignore_patterns("*-*")
        )
        model = {"name": f"lab/{'AB'[size > 2]}$-{size}", "parameters": size * 10**9}
        profile = size**-0.1 * (0.5 + 0.2 * np.tanh(4 * (np.linspace(0, 1, 33) - 0.42) * size**0.5))
        scores = {"sal": sal, "interval": [sal - 0.02, sal + 0.02], "null_p_value": 0.001}
        scores |= {"class_counts": {"strict": 40, "noise": 40}, "judge_check": {"competent": True}}
        score = 3 * sal
        scores |= {"score": score, "score_interval": [score - 0.06, score + 0.06], "doubts": []}
        scores["controls"] = {"shuffled": {"score": 0.01, "sal": 0.017}}
        rates = {"loss": 2 + size % 3, "pass_at_1": size / 20, "pass_at_k": size / 10}
        edit(folder / "baselines.json", lambda c, r=rates: c.update(r))
        edit(folder / "config.json", lambda c: c["corpus"].update(synthetic=False))
        edit(folder / "config.json", lambda c, m=model: c["model"].update(m))
        edit(
            folder / "geometry.json", lambda c, p=profile: c["ordinary"].update(omega_mean=list(p))
        )
        edit(folder / "sal.json", lambda c, s=scores: c.update(s))
        folders.append(folder)
    return folders


def compare(runs, *flags):
    folder = runs[0].parent / "out"
    assert main(["compare", *map(str, runs), f"--workdir={folder}", *flags]) == 0
    return json.loads((folder / "comparison.json").read_text()), folder


def test_runs_are_ranked_gated_collapsed_and_fitted(runs, tmp_path, capsys):
    accuracies = {"a$-1": 0.03, "A$-2": 0.2, "lab/B$-4": 0.22, "B$-8": 0.4}
    rows = [f"{name},{1 - math.exp(-2 * sal)}" for name, sal in accuracies.items()]
    (tmp_path / "t.csv").write_text("\n".join(["model,accuracy", *rows, "unmeasured,0.9"]))
    edit(runs[0] / "config.json", lambda c: c["config"]["traces"].update(path="other.jsonl"))
    summary, folder = compare(runs, f"--config.sal.table={tmp_path / 't.csv'}")
    found = [(run["sal"]["rank"], run["sal"]["verdict"]) for run in summary["runs"]]
    assert found == [(4, "fail"), (2, "pass"), (2, "pass"), (1, "pass")]
    assert (summary["law"]["alpha"], summary["law"]["beta"]) == pytest.approx((2 / 3, 1))
    assert summary["runs"][1]["sal"]["prediction"]["accuracy"] == pytest.approx(1 - math.exp(-0.4))
    assert {"score", "sal", "loss", "pass_at_1", "pass_at_k"} <= set(summary["predictors"]["each"])
    assert summary["predictors"]["best"] == ["score", "sal"]
    assert summary["collapse"]["gamma_c"]["value"] == pytest.approx(0.42, abs=0.01)
    assert len(list(folder.glob("figures/*.png"))) == 9
    printed = capsys.readouterr().out
    assert "1. B$-8: score 1.20 (1.14 to 1.26), pass; SAL 0.400 (shuffled: 0.017)" in printed
    assert "active features" in printed and "pass@1 40.0%, pass@2 80.0%" in printed
    assert all(text in (folder / "report.html").read_text() for text in ("0.017", "80.0%"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda c: c["corpus"].update(digest="0"), "counting corpus"),
        (lambda c: c["config"]["judge"].update(model="other"), "judge.model"),
        (lambda c: c["config"]["crosscoder"].update(features=9), "crosscoder.features (64 in"),
        (lambda c: c["config"]["crosscoder"].update(steps=9), "crosscoder.steps"),
        (lambda c: c["config"]["crosscoder"].update(sparsity=9), "crosscoder.sparsity"),
        (lambda c: c["config"]["judge"].update(url="http://judge.example"), "the judge's server"),
        (lambda c: c["config"]["rules"].update(threshold=9), "rules.threshold"),
    ],
)
def test_runs_that_differ_are_not_ranked(runs, change, named, capsys):
    edit(runs[1] / "config.json", change)
    (table := runs[0] / "t.csv").write_text("model,accuracy\nA$-1,0.2\nA$-2,0.4\n")
    summary, folder = compare(runs[:2], f"--config.sal.table={table}")
    assert summary["unfitted"]
    assert not any(run["sal"]["rank"] for run in summary["runs"])
    assert named in " ".join(capsys.readouterr().out.split())
    assert not (folder / "figures" / "sal_by_model.png").exists()
    assert not any("judge.example" in file.read_text() for file in folder.glob("*.*"))


def standings(runs, *flags):
    """What a comparison decides, without its figures."""
    with mock.patch.object(rendering, "png", return_value=b""):
        summary, _ = compare(runs, *flags)
    return summary, [run["sal"]["rank"] for run in summary["runs"]]


def test_the_score_ranks_and_its_threshold_decides_whatever_sal_is(runs):
    edit(runs[0] / "sal.json", lambda c: c.update(score=2, score_interval=[1.9, 2.1]))
    edit(runs[1] / "sal.json", lambda c: c.update(sal=None, interval=None, null_p_value=None))
    edit(runs[2] / "sal.json", lambda c: c.update(doubts=["Labels are missing."]))
    summary, _ = compare(runs, "--config.score.threshold=1.5", "--config.sal.target_accuracy=0.1")
    found = [(run["sal"]["rank"], run["sal"]["verdict"]) for run in summary["runs"]]
    assert found == [(1, "pass"), (3, "fail"), (None, "undetermined"), (2, "fail")]
    assert not any(run["sal"]["prediction"] for run in summary["runs"])


def test_a_result_without_a_score_shows_its_sal_and_blocks_no_ranking(runs, tmp_path):
    def as_released(summary):
        for key in "score", "score_interval", "doubts", "controls":
            del summary[key]
        summary["record"]["versions"]["sal"] = 0

    edit(runs[3] / "sal.json", as_released)
    summary, ranks = standings(runs)
    old = summary["runs"][3]["sal"]
    assert ranks == [3, 1, 1, None]
    assert (old["sal"], old["verdict"], old["prediction"]) == (0.4, None, None)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "older method" in page and "0.400" in page


@pytest.mark.parametrize(
    ("section", "key", "explainer", "ranked"),
    [
        ("score", "threshold", "lexical", True),
        ("score", "controls", "lexical", True),
        ("score", "anything_else", "lexical", False),
        ("explainer", "model", "lexical", True),
        ("explainer", "model", "oracle", False),
    ],
)
def test_only_settings_that_move_the_score_must_agree(runs, section, key, explainer, ranked):
    for run in runs[:2]:

        def change(content, run=run):
            config = content["config"]
            config["features"]["explainer"] = explainer
            config["explainer"] = {"model": "same", "url": None, "batch": False}
            config[section][key] = run.name

        edit(run / "config.json", change)
    assert standings(runs[:2])[1] == ([2, 1] if ranked else [None, None])


@pytest.mark.parametrize(("key", "compared"), [("temperature", False), ("batch_size", True)])
def test_baselines_are_compared_only_under_one_setting(runs, tmp_path, key, compared):
    edit(runs[0] / "config.json", lambda c: c["config"]["baselines"].update({key: 3}))
    (tmp_path / "t.csv").write_text("model,accuracy\nA$-1,0.1\nA$-2,0.3\nB$-4,0.4\nB$-8,0.6")
    summary, ranks = standings(runs, f"--config.sal.table={tmp_path / 't.csv'}")
    assert ranks == [4, 2, 2, 1]
    assert ("loss" in summary["predictors"]["each"]) == compared
    assert bool(summary["baseline_differences"]) != compared


def test_a_port_blocks_no_ranking_and_a_control_gets_no_rank(runs, capsys):
    for port, run in enumerate(runs, 8000):
        url = f"http://localhost:{port}/v1"
        edit(run / "config.json", lambda c, url=url: c["config"]["judge"].update(url=url))
    edit(runs[3] / "config.json", lambda c: c["model"].update(random_weights=True))
    summary, _ = compare(runs)
    assert [run["sal"]["rank"] for run in summary["runs"]] == [3, 1, 1, None]
    assert "random weights have no rank: B$-8" in " ".join(capsys.readouterr().out.split())


def test_results_of_two_methods_are_never_ranked_together(runs, capsys):
    edit(runs[0] / "sal.json", lambda c: c["record"]["versions"].update(levels=0))
    summary, _ = compare(runs)
    assert not any(run["sal"]["rank"] for run in summary["runs"])
    assert "the method of levels" in " ".join(capsys.readouterr().out.split())


def test_an_incompetent_judge_ranks_nothing_and_twins_are_told_apart(audit, rerun):
    summary, _ = compare([rerun, audit[0]])
    assert [(r["name"], r["sal"]["rank"]) for r in summary["runs"]] == [
        ("tiny (run)", None),
        ("tiny (audit)", None),
    ]


def test_a_run_folder_is_neither_invented_nor_overwritten(rerun, tmp_path, capsys):
    assert main(["compare", str(tmp_path / "absent"), f"--workdir={tmp_path / 'out'}"]) == 2
    assert main(["compare", str(rerun), f"--workdir={rerun}"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "not a run folder" in first and "its own --workdir" in second
