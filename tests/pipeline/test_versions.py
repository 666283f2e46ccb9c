"""A stage whose result changes must raise its version, or old results would pass for new ones."""

import json

import numpy as np
import pytest
import safetensors.numpy

from latent_jax.pipeline.catalogue import STAGES
from tests.pipeline.recording import compute, fixed_plan

NOT_RESULTS = ("record", "checksum", "seconds", "seconds_each", "spent")
# Other processors and libraries round otherwise, and that can tip a few ranks and thresholds.
RELATIVE = 2e-3
TIPPED = 0.02


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    with fixed_plan(tmp_path_factory.mktemp("fixed")) as own:
        yield own


def leaves(value, path=""):
    """Each value in a result under its path, in which all the items of a list share a name."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    else:
        yield path, value


def content(result):
    summary = {key: item for key, item in result.summary().items() if key not in NOT_RESULTS}
    readers = {
        ".npz": lambda _: {key: array.tolist() for key, array in result.arrays().items()},
        ".parquet": lambda _: result.table(),
        ".safetensors": lambda f: {
            k: v.tolist() for k, v in safetensors.numpy.load_file(f).items()
        },
        ".jsonl": lambda file: list(map(json.loads, file.read_text().splitlines())),
        ".values": lambda file: np.fromfile(file, np.float32).tolist(),
        ".ordinary": lambda file: np.fromfile(file, bool).tolist(),
    }
    stored = {suffix: readers[suffix](result.file(suffix)) for suffix in result.record()["files"]}
    columns = {}
    for path, value in leaves(summary | stored):
        columns.setdefault(path, []).append(value)
    return columns


def differences(new, old):
    """The paths at which two results differ by more than rounding."""
    found = sorted(new.keys() ^ old.keys())
    for path in new.keys() & old.keys():
        floats = [abs(value) for value in old[path] if isinstance(value, float)]
        floor = 1e-6 + 1e-4 * max(floats, default=0)
        unequal = sum(
            a != (pytest.approx(b, rel=RELATIVE, abs=floor) if isinstance(b, float) else b)
            for a, b in zip(new[path], old[path], strict=False)
        )
        if unequal + abs(len(new[path]) - len(old[path])) > TIPPED * len(old[path]):
            found.append(path)
    return found


@pytest.mark.parametrize("name", list(STAGES))
def test_a_stage_gives_what_it_gave_at_this_version(name, plan, tmp_path):
    job = plan.job(STAGES[name])
    assert job.is_done(), "A key has changed. Run: python -m tests.pipeline.recording"
    changed = differences(content(compute(job, tmp_path)), content(job.result))
    assert not changed, f"Raise the version of {name}, and run: python -m tests.pipeline.recording"


@pytest.mark.parametrize(
    ("name", "target", "value"),
    [
        ("levels", "latent_jax.pipeline.stages.levels.THRESHOLD_FACTORS", (0.25, 4.0)),
        ("objects", "latent_jax.analyses.objects.PERTURBATION", 0.06),
        ("geometry", "latent_jax.geometry.profiles.effective_rank", lambda spectrum: 1.0),
        ("judge", "latent_jax.oracle.tasks.rule_prompt", lambda rule: f"If {rule}"),
    ],
)
def test_a_changed_formula_or_prompt_is_noticed(name, target, value, plan, tmp_path, monkeypatch):
    monkeypatch.setattr(target, value)
    job = plan.job(STAGES[name])
    assert differences(content(compute(job, tmp_path)), content(job.result))
