"""One press ends the program, with one line."""

import signal
import subprocess
import threading
import time

import pytest

import latent_jax as lj
from tests import tiny
from tests.oracle import mock_server
from tests.pipeline.helpers import competent
from tests.scale.processes import start


def launch(*flags):
    """A job in the background is deaf to Ctrl-C, and would pass that on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return start("latent_jax", *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    finally:
        signal.signal(signal.SIGINT, before)


def assert_ends_in_one_line(process):
    process.send_signal(signal.SIGINT)
    try:
        errors = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert errors.strip() == "latent-jax: interrupted; the same command resumes the run"


@pytest.mark.parametrize("delay", [0.0, 0.3, 1.0, 2.0])
def test_at_any_moment(delay, tiny_model, tmp_path):
    (tmp_path / "ready.py").write_text("print('ready', flush=True)")
    flags = tiny.flags(tiny_model, crosscoder__steps=10**6)
    process = launch("audit", *flags, f"--plugin={tmp_path}/ready.py", f"--workdir={tmp_path}/run")
    assert process.stdout.readline() == "ready\n"
    time.sleep(delay)
    assert_ends_in_one_line(process)


def test_on_a_stalled_server(rerun):
    stalled = threading.Event()
    over = threading.Event()

    def reply(prompt):
        if len(server.requests) > 5:
            stalled.set()
            over.wait(120)
        return competent(prompt)

    with mock_server.serve(reply) as server:
        process = launch("sal", f"--config.judge.url={server.url}", f"--workdir={rerun}")
        try:
            assert stalled.wait(120)
            assert_ends_in_one_line(process)
        finally:
            over.set()
    entry = lj.load_run(rerun).history[-1]
    assert entry["outcome"] in ("interrupted", "unfinished") and entry["command"] == "sal"
