"""Analyses and stages from one file outside the package, and plain functions from Python."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import latent_jax as lj
from latent_jax.analyses import STUDY
from latent_jax.cli import main
from tests.pipeline.helpers import computed, papers_sal, plan_of

DOCS = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def command(rerun, tmp_path):
    """Runs the program with the files that docs/extending.md shows, in a process of its own."""
    for name, code in re.findall(r"```py\n# (\S+)\n(.*?)```", DOCS.read_text(), re.DOTALL):
        (tmp_path / name).write_text(code)

    def run(*flags):
        line = [sys.executable, "-m", "latent_jax", *flags, f"--workdir={rerun}"]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    return run


def sample_of(folder):
    return plan_of(lj.load_run(folder).config, folder).value(STUDY).h


def test_an_analysis_comes_with_its_setting_claim_and_figure(command, rerun, capsys):
    flags = ["--config.geometry.analyses=default,growth", "--config.geometry.least_growth=1.5"]
    printed = command("geometry", "--plugin=growth.py", *flags)
    assert computed(rerun) == ["growth", "analyses"]
    run = lj.load_run(rerun)
    norms = np.median(np.linalg.norm(sample_of(rerun), axis=-1), axis=1)
    assert run.results["analyses"]["results"]["growth"]["norms"] == pytest.approx(norms)
    verdict = "supported" if norms[-1] >= 1.5 * norms[0] else "not supported"
    assert f"The claim of growth with depth is {verdict}." in printed
    page = run.report.read_text()
    assert f"growth with depth is {verdict}" in page and 'alt="Growth"' in page
    assert (rerun / "figures/growth.png").exists()

    assert main(["geometry", f"--workdir={rerun}"]) == 2
    assert "--plugin" in capsys.readouterr().err
    run = lj.audit({"geometry.analyses": "default"}, rerun, "geometry")
    assert run.config.geometry.least_growth == 1.5 and not (rerun / "figures/growth.png").exists()


def test_a_stage_gets_a_command_a_key_a_dry_run_and_a_place_in_the_report(command, rerun):
    assert "Find the features that most rules" in command("--help", "--plugin=hubs.py")
    printed = command("hubs", "--plugin=hubs.py", "--dry-run", "--config.seed=1")
    assert "checkpoints" in printed and "no estimate of the time of hubs." in printed
    command("hubs", "--plugin=hubs.py", "--config.hubs.count=2")
    assert computed(rerun) == ["hubs"]
    run = lj.load_run(rerun)
    counts = run.rules.query("top")["conclusion"].value_counts()
    assert [count for _, count in run.results["hubs"]["hubs"]] == counts.tolist()[:2]
    assert "is the conclusion of" in run.report.read_text()

    command("audit", "--plugin=hubs.py", "--config.rules.min_support=6")
    assert computed(rerun) == ["rules", "judge", "measures", "sal", "hubs"]
    assert len(lj.load_run(rerun).results["hubs"]["hubs"]) == 2
    lj.audit({"rules.min_support": 7}, rerun, "rules")  # Without the plug-in
    assert not (rerun / "hubs.json").exists()


def test_a_metric_is_a_plain_function(rerun):
    run = lj.audit({}, rerun, "geometry", metrics={"top": np.max, "none": lambda h: np.nan})
    assert run.profiles["top"].tolist() == sample_of(rerun).max(axis=(1, 2)).tolist()
    assert (
        run.profiles["none"].isna().all() and "Your metric &#39;top&#39;" in run.report.read_text()
    )
    assert (rerun / "figures/metrics.png").exists()
    assert lj.audit({}, rerun).profiles.equals(run.profiles) and not computed(rerun)
    assert "metrics" not in lj.audit({"geometry.sample_tokens": 99}, rerun, "geometry").results
    assert lj.audit({"geometry.sample_tokens": 600}, rerun).profiles.equals(run.profiles)
    changed = lj.audit({}, rerun, "geometry", metrics={"top": np.min})
    assert changed.profiles["top"].tolist() == sample_of(rerun).min(axis=(1, 2)).tolist()
    with pytest.raises(lj.InputError, match="one real number"):
        lj.audit({}, rerun, "geometry", metrics={"many": lambda h: h[0]})


def test_a_function_judges_without_a_check_and_is_named_nowhere(rerun):
    def my_judge(rule):
        return ("strict", "plausible", "noise")[len(rule.conclusion + rule.premises[0]) % 3]

    run = lj.audit({"judge.max_rules": 200}, rerun, "sal", judge=my_judge)
    sampled = run.rules.query("sampled")
    texts = zip(sampled["premise_texts"], sampled["conclusion_text"], strict=True)
    assert sampled["label"].tolist() == [my_judge(lj.oracle.RuleText(*own)) for own in texts]
    assert run.results["sal"]["plug_in"] == pytest.approx(papers_sal(sampled.to_dict("records")))
    assert "taken to be exact, and had no check" in run.report.read_text()
    assert "my_judge" not in (rerun / "config.json").read_text()

    assert lj.audit({"sal.threshold": 0.2}, rerun).rules.equals(run.rules)
    with pytest.raises(lj.InputError, match=r"pass it to lj\.audit again"):
        lj.audit({"judge.min_class": 5}, rerun)
    assert set(lj.audit({}, rerun, judge=lambda _: "noise").rules["label"].dropna()) == {"noise"}
    with pytest.raises(lj.InputError, match="not 'maybe'"):
        lj.audit({}, rerun, judge=lambda _: "maybe")
    for command in "audit", "geometry":
        later = lj.audit({}, rerun, command, judge=pytest.fail if command == "geometry" else None)
        assert set(later.rules["label"].dropna()) == {"noise"}
    named = lj.audit({"judge.model": run.config.judge.model}, rerun)
    assert not named.results["judge"]["check"]["competent"]
