"""The notebooks and the experiment scripts, at a small size."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from latent_jax.text.corpus import builtin_corpus
from tests import tiny

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(("name", "figures"), [("geometry", 7), ("sal", 2)])
def test_a_notebook_runs_and_shows_its_figures(name, figures, tiny_model, tmp_path):
    lines = [json.dumps({"text": text}) for text in builtin_corpus(60).documents]
    (tmp_path / "c.jsonl").write_text("\n".join(lines))
    notebook = nbformat.read(ROOT / "colab" / f"{name}.ipynb", 4)
    (parameters,) = (
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())
    )
    parameters.source += f"\nDATA, SETTINGS = 'c.jsonl', {tiny.overrides(tiny_model)}"
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) >= figures
    assert (tmp_path / "runs" / name / f"{name}.json").exists()


@pytest.mark.parametrize(("paper", "figures"), [("geometry", "123"), ("soundness", "234")])
def test_an_experiment_outlives_a_model_that_fails(paper, figures, rerun, tiny_model, tmp_path):
    (tmp_path / "out" / "runs").mkdir(parents=True)
    rerun.rename(tmp_path / "out" / "runs" / "tiny")
    command = [sys.executable, ROOT / "experiments" / f"{paper}_figures.py", "--config=default"]
    command += [*tiny.flags(tiny_model), "--workdir=out", "--models", "./absent", tiny_model]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "./absent failed." in result.stdout, result.stderr
    assert {file.stem[-1] for file in tmp_path.glob("out/*.png")} == set(figures)
    with (tmp_path / "out" / "table_1.csv").open(encoding="utf-8-sig") as file:
        sources = {(row["source"][:8], row["model"] == "tiny") for row in csv.DictReader(file)}
    assert sources == {("measured", True), ("publishe", False)}


def test_an_experiment_has_a_dry_run(tiny_model, tmp_path):
    command = [sys.executable, ROOT / "experiments" / "geometry_figures.py", "--dry-run"]
    command += ["--config=default", "--models", tiny_model]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "covariances" in printed and not list(tmp_path.iterdir())


def test_the_slurm_script_gives_each_node_its_index(tmp_path):
    fakes = {
        "scontrol": "printf 'node1\\nnode2\\n'",
        "srun": 'shift; for i in 0 1; do SLURM_PROCID=$i "$@"; done',
        "latent-jax": 'echo "$@"',
    }
    for name, script in fakes.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {
        "PATH": f"{tmp_path}:/usr/bin:/bin",
        "SLURM_JOB_NODELIST": "",
        "SLURM_NTASKS": "2",
    }
    command = [ROOT / "experiments" / "launch" / "slurm.sh", "m", "w"]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert [line[-7:] for line in lines] == ["index=0", "index=1"]
    assert all("coordinator=node1:8476 --config.hosts.count=2" in line for line in lines)
