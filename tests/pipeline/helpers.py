"""What the tests of run folders share."""

import hashlib
import json
import tarfile
from pathlib import Path

import latent_jax as lj
from latent_jax.config import with_whole_paths
from latent_jax.oracle import known_rules
from latent_jax.oracle.tasks import rule_prompt
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.store.folder import RunFolder
from tests.oracle import mock_server

FOLDERS = Path(__file__).with_name("folders")
KNOWN = {rule_prompt(rule): label for rule, label in known_rules().items()}


def plan_of(config, folder):
    """With what the folder remembers, if it is a run."""
    folder = RunFolder(folder)
    return Plan(with_whole_paths(config), Context(folder, folder.read_config().get("memory", {})))


def competent(prompt):
    """Passes the check, and labels any other rule by a hash of its prompt."""
    drawn = ("strict", "plausible", "noise")[hashlib.sha256(prompt.encode()).digest()[0] % 3]
    return mock_server.completion(f"Because.\nLabel: {KNOWN.get(prompt, drawn)}")


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def computed(folder):
    """The stages that the latest command on a folder had to compute."""
    return lj.load_run(folder).history[-1]["computed"]


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def unpack(name, folder):
    with tarfile.open(FOLDERS / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
