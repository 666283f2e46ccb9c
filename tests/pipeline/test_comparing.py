"""Comparisons of runs whose results were planted."""

import json
import math
import shutil

import numpy as np
import pytest

from latent_jax.cli import main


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
    assert (summary["law"]["alpha"], summary["law"]["beta"]) == pytest.approx((2, 1))
    assert summary["collapse"]["gamma_c"]["value"] == pytest.approx(0.42, abs=0.01)
    assert len(list(folder.glob("figures/*.png"))) == 6
    assert (
        "1. B$-8: SAL 0.400" in (printed := capsys.readouterr().out)
        and "active features" in printed
    )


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
