"""The benchmark scripts run, at sizes that say nothing about speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "experiments" / "benchmarks"


def last_line(script, *flags):
    output = subprocess.check_output(
        [sys.executable, SCRIPTS / script, "--json", *flags], text=True
    )
    return json.loads(output.splitlines()[-1])


def test_rules():
    result = last_line("rules.py", "--documents=100", "--features=40")
    assert (
        result["speedup"]
        == min(result["blas_seconds"], result["algorithm_2_seconds"]) / result["seconds"]
    )


@pytest.mark.live
def test_accelerator():
    result = last_line("accelerator.py")
    assert result["ok"] and result["stages"]["seconds_each"].keys() > {
        "geometry",
        "traces",
        "rules",
    }
    for part in "training", "geometry", "generation":
        assert result[part]["speedup"] > 0 and result[part]["over_floor"] > 0


@pytest.mark.live
def test_a_whole_run_ends_at_the_loss_of_pytorch(tiny_model):
    flags = ["--features=256", "--tokens=128", "--steps=40", "--documents=40"]
    flags += ["--peers=eager,sparse", f"--model={tiny_model}"]
    result = last_line("crosscoder.py", "--whole_run", *flags)
    for peer in "torch_eager", "torch_sparse":
        assert result["ours"]["loss"] == pytest.approx(result[peer]["loss"], rel=1e-3)
