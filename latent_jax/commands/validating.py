"""`latent-jax validate`: audits tiny models whose soundness is known, with an exact judge."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from latent_jax import config as configs
from latent_jax import devices, files, proving, report
from latent_jax.commands.cleaning import clean
from latent_jax.errors import InputError
from latent_jax.report.results import Summary
from latent_jax.run import audit

_log = logging.getLogger(__name__)

DOCUMENTS = 1500
SIZES = {
    "crosscoder.features": 384,
    "score.batch_size": 512,
    "baselines.documents": 256,
    "baselines.problems": 64,
    "baselines.samples": 8,
    "baselines.batch_size": 512,
}
"""All that an audit changes from the defaults."""
_OWN_SETTINGS = (
    "model.name",
    "model.revision",
    "data.path",
    "data.mix",
    "judge.model",
    "judge.url",
)
_FROM_SAL = ("verdict", "reasons", "score", "score_interval", "sal", "paper_verdict", "controls")


def validate(
    workdir: str | os.PathLike[str],
    ground: str | proving.Ground = "held-out",
    *,
    config: configs.Config | None = None,
) -> Summary:
    """Logs what the trials show, and returns what it writes to `validation.json`.

    Each model has a folder, with its weights and its run. A second call takes up their work.

    Args:
        ground: A key of `proving.GROUNDS`, or your own.
        config: Settings for every audit, to see what they do to the verdicts.
    """
    if isinstance(ground, str):
        if ground not in proving.GROUNDS:
            raise InputError(f"validate takes {' or '.join(proving.GROUNDS)}, not {ground!r}")
        ground = proving.GROUNDS[ground]
    named = configs.flatten(config or {})
    defaults = configs.flatten(configs.complete({}))
    # Every setting is named, so that none is left over from an earlier call.
    settings = configs.flatten(configs.complete(named, SIZES))
    if taken := [key for key in _OWN_SETTINGS if settings[key] != defaults[key]]:
        raise InputError(f"validate has its own models, corpora and judge: leave out {taken[0]}")
    folder = files.local_folder(workdir)
    devices.cache_compilations()
    rows = []
    for trial in ground.trials:
        truth = _teach(trial, folder / trial.name, ground.reinforced)
        with _quietly():
            rows.append({"name": trial.name, **truth, **_audit(trial, folder, settings)})
        _log.info(report.describe_trial(rows[-1]))
    summary = proving.summarise(rows) | {"trials": rows}
    files.write_json(folder / "validation.json", summary)
    for finding in report.validation_findings(summary):
        _log.info(f"\n{finding.as_text()}")
    _log.info(f"\nEach model has a report, such as {folder / rows[0]['name'] / 'run/report.html'}")
    return summary


def _teach(trial: proving.Trial, folder: Path, reinforced: bool) -> Summary:
    """Saves the model, and returns the truth about it. That file is written last."""
    file = folder / "truth.json"
    truth = files.read_json(file)["truth"] if file.exists() else None
    if truth is None or (reinforced and truth["accuracy_after"] is None):
        world = trial.world
        network = proving.teach(world, proving.PUPILS[trial.pupil], proving.SIZES[trial.size])
        proving.save(network, world, folder / "model")
        accuracy = proving.reinforce(world, network) if reinforced else None
        truth = {
            "world": dataclasses.asdict(world) | {"strict_share": world.strict_share},
            "pupil": trial.pupil,
            "size": trial.size,
            "soundness": proving.soundness(world, network),
            "accuracy_before": accuracy and accuracy.before,
            "accuracy_after": accuracy and accuracy.after,
        }
        files.write_json(file, {"truth": truth})
    return truth


def _audit(trial: proving.Trial, folder: Path, settings: Mapping[str, Any]) -> Summary:
    corpus = folder / trial.world_name / "problems.jsonl"
    if not corpus.exists():
        with files.replacing_path(corpus) as path:
            trial.world.write_corpus(path, DOCUMENTS, seed=1)
    own = folder / trial.name
    inputs = {"model.name": str(own / "model"), "data.path": str(corpus)}
    changed = configs.complete({**settings, **inputs})
    run = audit(changed, own / "run", "sal", judge=trial.world.judge, switch_inputs=True)
    clean(run.path)
    found = run.results["sal"]
    return {
        **{key: found[key] for key in _FROM_SAL},
        **{key: found["baselines"][key] for key in ("loss", "pass_at_1", "pass_at_k")},
        "labels": run.results["judge"]["sampled"],
    }


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Each audit's findings are in its report."""
    log = logging.getLogger("latent_jax")
    before = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(before)
