"""What the tests of run folders share."""

import hashlib
import json
import tarfile
from pathlib import Path

import numpy as np
from scipy import stats

import latent_jax as lj
from latent_jax.config import with_whole_paths
from latent_jax.oracle import known_rules
from latent_jax.oracle.tasks import rule_prompt
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.store.folder import RunFolder
from tests.oracle import answers, mock_server

FOLDERS = Path(__file__).with_name("folders")
KNOWN = {rule_prompt(rule): label for rule, label in known_rules().items()}


def plan_of(config, folder):
    """With what the folder remembers, if it is a run."""
    folder = RunFolder(folder)
    return Plan(with_whole_paths(config), Context(folder, folder.read_config().get("memory", {})))


def competent(prompt):
    """Passes the check, labels any other rule by a hash, and confirms its own strict labels.

    It describes spans by their last word, and matches exact patterns by the spans' ends.
    """
    if prompt.startswith("If "):
        return mock_server.completion(f"Because.\nLabel: {_label(prompt)}")
    if prompt.startswith("Given "):
        return answers.verdict(_label(answers.as_rule(prompt)) == "strict")
    return answers.honest(prompt)


def _label(prompt):
    drawn = ("strict", "plausible", "noise")[hashlib.sha256(prompt.encode()).digest()[0] % 3]
    return KNOWN.get(prompt, drawn)


def papers_sal(rules, bins=20, beta=1, min_support=5):
    """Eq. 4 from a table of judged rules, with both kinds of rule weighing the same."""
    kept = [rule for rule in rules if rule["joint"] and rule["support"] >= min_support]
    histograms = {label: np.zeros(bins) for label in ("strict", "plausible", "noise")}
    for rule in kept:
        alike = [other for other in kept if len(other["premises"]) == len(rule["premises"])]
        column = min(bins * (rule["joint"] + beta) // (rule["support"] + 2 * beta), bins - 1)
        histograms[rule["label"]][column] += rule["weight"] / sum(own["weight"] for own in alike)
    densities = [own / own.sum() for own in histograms.values()]
    return np.mean([stats.entropy(own, np.mean(densities, axis=0)) for own in densities])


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
