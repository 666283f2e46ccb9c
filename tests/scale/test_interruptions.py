"""Kills and full disks."""

import errno
import os
import random
import subprocess

import numpy as np

from latent_jax import files
from latent_jax.cli import main
from tests import tiny
from tests.scale import jobs
from tests.scale.processes import finish, kill_when, start

JOBS = "tests.scale.jobs"


def names(folder):
    return set(os.listdir(folder)) if folder.exists() else set()  # noqa: PTH208


def assert_unbroken(folder, expected):
    for name, found in np.load(folder / "result-0.npz").items():
        np.testing.assert_array_equal(found, expected[name])


def test_training_that_is_killed_also_during_a_save_resumes_exactly(tmp_path):
    saves = tmp_path / "checkpoints"
    rng = random.Random(0)
    for step, delay in (15, 0), (30, rng.uniform(0, 0.1)):

        def saving(step=step):
            return any("tmp" in name and int(name.split(".")[0]) >= step for name in names(saves))

        kill_when(start(JOBS, "training", tmp_path), saving, delay)
        assert any(name.isdigit() for name in names(saves))
    finish(start(JOBS, "training", tmp_path))
    assert_unbroken(tmp_path, jobs.training(None))


def test_counting_that_is_killed_resumes_exactly_and_repeats_no_shift(tmp_path):
    shifts = tmp_path / "shifts"
    rng = random.Random(0)
    for saved in 3, 14:
        job = start(JOBS, "count", tmp_path)
        kill_when(job, lambda saved=saved: len(names(shifts)) >= saved, rng.uniform(0, 0.03))
    stamps = {file: file.stat().st_mtime_ns for file in shifts.glob("*.npz")}
    finish(start(JOBS, "count", tmp_path))
    assert_unbroken(tmp_path, jobs.count(None))
    assert len(names(shifts)) > len(stamps) > 10
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in stamps.items())


def test_a_disk_that_fills_at_every_write_loses_nothing(
    audit, tiny_model, tmp_path, monkeypatch, capsys
):
    """Each run fails at one more of the stages' files, until one gets through."""
    failed = set()
    sync = os.fsync

    def sync_or_fail(descriptor):
        inode = os.fstat(descriptor).st_ino
        for file in set(tmp_path.glob("stages/*/.*.partial")) - failed:
            if file.stat().st_ino == inode and file.name.endswith(".json.partial"):
                failed.add(file)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_or_fail)
    finished = {}
    while code := main(["sal", *tiny.flags(tiny_model), f"--workdir={tmp_path}"]):
        assert code == 2 and "No space left" in capsys.readouterr().err.splitlines()[-1]
        assert all(file.stat().st_mtime_ns == stamp for file, stamp in finished.items())
        stages = (file for file in tmp_path.glob("stages/*/*.json") if file.stem != "metrics")
        finished = {file: file.stat().st_mtime_ns for file in stages}
    assert len(failed) >= 8
    assert files.read_table(tmp_path / "judge.parquet") == files.read_table(
        audit[0] / "judge.parquet"
    )


def test_a_checkpoint_that_cannot_be_written_is_named(rerun, tiny_model):
    flags = tiny.flags(tiny_model, crosscoder__features=4096, crosscoder__steps=2)

    command = "tests.scale.limited", "crosscoder", *flags, f"--workdir={rerun}"
    process = start(*command, stderr=subprocess.PIPE)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 2
    assert "latent-jax: a checkpoint could not be written" in errors
