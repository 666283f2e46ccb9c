import shutil

import numpy as np
import pytest

import latent_jax as lj
from latent_jax import files, pipeline
from tests import tiny
from tests.pipeline.helpers import computed
from tests.scale import jobs
from tests.scale.processes import finish, loopback_address, start

JOBS = "tests.scale.jobs"


@pytest.fixture(scope="module")
def alone():
    return jobs.both(None)


def assert_agrees(file, alone):
    for name, found in np.load(file).items():
        tolerance = 1e-5 * np.abs(found).max() if found.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, alone[name], rtol=0, atol=tolerance)


def stored(folder, name):
    (file,) = folder.glob(f"stages/*/{name}")
    return file.read_bytes()


def test_eight_devices_agree_with_one_and_one_restores_their_checkpoint(alone, tmp_path):
    finish(start(JOBS, "both", tmp_path, devices=8))
    assert_agrees(tmp_path / "result-0.npz", alone)
    assert_agrees(tmp_path / "result-0.npz", jobs.both(tmp_path))


def test_two_processes_agree_with_one(alone, tmp_path):
    address = loopback_address()
    finish(*(start(JOBS, "both", tmp_path, address, index, devices=2) for index in (0, 1)))
    for index in 0, 1:
        assert_agrees(tmp_path / f"result-{index}.npz", alone)


def test_two_hosts_run_the_command_together(tiny_model, tmp_path):
    changes = {
        "crosscoder__source": "model",
        "crosscoder__buffer_tokens": 1024,
        "crosscoder__steps": 6,
        "traces__generate": True,
        "traces__max_new_tokens": 8,
        "traces__batch_size": 8,
        "score__batch_size": 8,
    }
    flags = tiny.flags(tiny_model, **changes, hosts__coordinator=loopback_address(), hosts__count=2)
    command = "latent_jax", "rules", *flags, f"--workdir={tmp_path / 'two'}"
    finish(*(start(*command, f"--config.hosts.index={index}", devices=2) for index in (0, 1)))
    pipeline.run("crosscoder", tiny.config(tiny_model, **changes), tmp_path / "one")
    losses = (
        files.read_json(tmp_path / n / "crosscoder.json")["history"]["train"]["loss"]
        for n in ("one", "two")
    )
    np.testing.assert_allclose(*losses, rtol=1e-4)
    expected = lj.count_rules(np.load(tmp_path / "two" / "rules.npz")["levels"], 5).histogram(2)
    assert files.read_json(tmp_path / "two" / "rules.json")["histogram"]["2"] == expected.tolist()
    assert expected.any()
    assert stored(tmp_path / "one", "traces.jsonl") == stored(tmp_path / "two", "traces.jsonl")

    # One device, with the crosscoder and the activations that the hosts had.
    again = shutil.copytree(tmp_path / "two", tmp_path / "again")
    names = "continuations.npz", "spans.parquet", "features.parquet", "levels.npz"
    for name in names:
        shutil.rmtree(next(again.glob(f"stages/*/{name}")).parent)
    shutil.rmtree(next(again.glob("stages/rules-*")))
    pipeline.run("rules", {}, again)
    assert "crosscoder" not in computed(again)
    for name in names:
        assert stored(again, name) == stored(tmp_path / "two", name)


def test_the_step_for_qwen_14b_compiles_for_eight_devices_and_fits_80_gb(tmp_path):
    finish(start(JOBS, "widest", tmp_path, devices=8))
    found = np.load(tmp_path / "result-0.npz")
    print(dict(found))
    assert 5e9 < found["peak"] < 80e9
    assert found["forecast"] == pytest.approx(found["peak"], rel=0.3)
