"""`latent-jax compare`: one report over several runs, from their stored results."""

import collections
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from latent_jax import files, geometry, report, soundness
from latent_jax.commands import comparability
from latent_jax.config import complete, shareable
from latent_jax.errors import InputError
from latent_jax.pipeline.publishing import versions_of
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report.comparison_figures import PANELS
from latent_jax.report.results import Summary, without_folders
from latent_jax.soundness import accuracies
from latent_jax.soundness.settings import GateSettings

_log = logging.getLogger(__name__)
_GEOMETRY = ("omega_mean", "omega_var", "effective_rank", "critical_depth")
_SAL = ("sal", "interval", "null_p_value", "class_counts", "histograms", "reason", "judge_check")


def compare(
    run_dirs: Sequence[str | os.PathLike[str]],
    workdir: str | os.PathLike[str],
    config: ConfigDict | Mapping[str, Any] | None = None,
) -> Path:
    """Logs the findings, and writes `comparison.json`, figures and the report that it returns.

    Of the config, only the gate and the table of accuracies in its `sal` section count.
    """
    settings = GateSettings.from_config(complete(config or {}))
    folder = files.local_folder(workdir)
    paths = list(dict.fromkeys(files.local_folder(path).resolve() for path in run_dirs))
    results = list(map(_read, paths))
    file = folder / "comparison.json"
    taken = any((folder / name).exists() for name in ("report.html", "figures", "stages"))
    if taken and not file.exists():
        raise InputError(f"{folder} holds other results: give the comparison its own --workdir")
    runs = [_row(name, own) for name, own in zip(_names(paths, results), results, strict=True)]
    summary = {"runs": runs, "collapse": _collapse(runs), **_ranking(runs, settings)}
    for run in runs:  # The file may be shared, like the page.
        run["config"] = shareable(run["config"])
        run["model"] = without_folders(run["model"])
    files.write_json(file, summary)
    for panel in PANELS:
        (folder / panel.file).unlink(missing_ok=True)
    for name, content in report.render_comparison(summary).items():
        files.write_bytes(folder / name, content)
    for finding in report.comparison_findings(summary):
        _log.info(f"{finding.as_text()}\n")
    _log.info(f"Report: {folder / 'report.html'}")
    return folder / "report.html"


def _read(path: Path) -> dict[str, Summary]:
    found = RunFolder.existing(path).results().summaries
    if not found.keys() & {"geometry", "crosscoder"}:
        raise InputError(f"{path} is not a run folder with results")
    return found


def _names(paths: Sequence[Path], results: Sequence[dict[str, Summary]]) -> list[str]:
    """A run goes by its model, and by as much of its folder as tells it from the others."""
    models = [accuracies.short_name(own["config"]["model"]["name"]) for own in results]
    counts = collections.Counter(models)
    names = []
    for path, model in zip(paths, models, strict=True):
        others = [p for p, m in zip(paths, models, strict=True) if m == model and p != path]
        depth = 1
        while any(other.parts[-depth:] == path.parts[-depth:] for other in others):
            depth += 1
        names.append(model if counts[model] == 1 else f"{model} ({'/'.join(path.parts[-depth:])})")
    return names


def _row(name: str, results: dict[str, Summary]) -> Summary:
    def pick(summary: Summary | None, *keys: str) -> Summary | None:
        return summary and {key: summary[key] for key in keys}

    run = results["config"]
    training = results.get("crosscoder", {})
    return {
        "name": name,
        "family": accuracies.family_of(run["model"]["name"]),
        **{key: run[key] for key in ("model", "corpus", "config")},
        "span_corpus": run.get("span_corpus", run["corpus"]),
        "methods": {n: versions_of(n, results[n]) for n in ("geometry", "sal") if n in results},
        "geometry": pick(results.get("geometry", {}).get("ordinary"), *_GEOMETRY),
        "sparsity": pick(training.get("held_out"), "active_per_layer", "normalised_mse"),
        "features": pick(
            results.get("features"), "layers", "onsets", "dead_rate", "explainable_rate"
        ),
        "sal": pick(results.get("sal"), *_SAL),
    }


def _collapse(runs: list[Summary]) -> Summary | None:
    """Finite-size scaling over the trained models that have a profile."""
    runs = [run for run in runs if run["geometry"] and not run["model"]["random_weights"]]
    if not runs:
        return None
    terms = list(map(comparability.geometry_terms, runs))
    if found := comparability.differences([run["name"] for run in runs], terms):
        return {"undefined": f"the runs differ in {' and '.join(found)}"}
    sizes = [run["model"]["parameters"] for run in runs]
    try:
        fit = geometry.finite_size_scaling(sizes, [run["geometry"]["omega_mean"] for run in runs])
    except InputError as error:
        return {"undefined": str(error)}
    curves = {"x": [own.tolist() for own in fit.x], "y": [own.tolist() for own in fit.y]}
    return {"models": [run["name"] for run in runs], **dataclasses.asdict(fit), **curves}


def _ranking(runs: list[Summary], settings: GateSettings) -> dict[str, Any]:
    """Gives each run its verdict under one gate and, if the runs are comparable, its rank."""
    scored = [run for run in runs if run["sal"]]
    trained = [run for run in scored if not run["model"]["random_weights"]]
    terms = list(map(comparability.ranking_terms, trained))
    refused = comparability.differences([run["name"] for run in trained], terms)
    trusted = [] if refused else [run for run in trained if soundness.is_measured(*_result(run))]
    law, unfitted = _law(trusted, settings)
    threshold = accuracies.threshold(settings, law)
    for run in scored:
        verdict = dataclasses.asdict(soundness.gate(*_result(run), threshold))
        run["sal"] |= verdict | {"rank": None, "prediction": None}
    ranks = soundness.rank([run["sal"]["interval"] for run in trusted])
    for run, rank in zip(trusted, ranks, strict=True):
        run["sal"] |= {"rank": rank, "prediction": accuracies.prediction(law, run["sal"]["sal"])}
    return {
        "differences": refused,
        "unfitted": unfitted,
        "law": dataclasses.asdict(law),
        "threshold": threshold,
        "accuracy_at_threshold": 1 - float(law.predict(threshold)),
    }


def _result(run: Summary) -> tuple[soundness.SalResult, bool]:
    """A run's SAL, and whether its judge is competent."""
    own = run["sal"]
    fields = {key: own[key] for key in _SAL if key not in ("sal", "judge_check")}
    return soundness.SalResult(value=own["sal"], **fields), own["judge_check"]["competent"]


def _law(runs: list[Summary], settings: GateSettings) -> tuple[soundness.ScalingLaw, str | None]:
    """The table's law, or else the paper's and why. Runs of one model give their mean."""
    if not settings.table:
        return soundness.PAPER_LAW, None
    values = collections.defaultdict(list)
    for run in runs:
        values[run["model"]["name"]].append(run["sal"]["sal"])
    outcomes = accuracies.read_outcomes(settings.table, settings.column)
    measured = {model: float(np.mean(own)) for model, own in values.items()}
    outcomes = accuracies.with_measured(outcomes, measured)
    try:
        return accuracies.fit_outcomes(outcomes), None
    except InputError as error:
        return soundness.PAPER_LAW, str(error)
