"""`latent-jax compare`: one report over several runs, from their stored results."""

import collections
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from latent_jax import files, geometry, report
from latent_jax.commands import comparability
from latent_jax.commands.standings import standings
from latent_jax.config import complete, shareable
from latent_jax.errors import InputError
from latent_jax.pipeline.publishing import versions_of
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report.comparison_figures import PANELS
from latent_jax.report.results import Summary, without_folders
from latent_jax.soundness import outcomes
from latent_jax.soundness.settings import GateSettings, ScoreGate

_log = logging.getLogger(__name__)
_GEOMETRY = ("omega_mean", "omega_var", "effective_rank", "critical_depth")
_SAL = ("sal", "interval", "null_p_value", "class_counts", "histograms", "reason", "judge_check")
_SCORE = ("score", "score_interval", "doubts", "controls")
_BASELINES = (
    *("loss", "loss_interval", "bits_per_byte", "k", "problems"),
    *("pass_at_1", "pass_at_1_interval", "pass_at_k", "pass_at_k_interval"),
)


def compare(
    run_dirs: Sequence[str | os.PathLike[str]],
    workdir: str | os.PathLike[str],
    config: ConfigDict | Mapping[str, Any] | None = None,
) -> Path:
    """Logs the findings, and writes `comparison.json`, figures and the report that it returns.

    Of the config, only `score.threshold`, and the gate and the tables of its `sal` section, count.
    """
    config = complete(config or {})
    folder = files.local_folder(workdir)
    paths = list(dict.fromkeys(files.local_folder(path).resolve() for path in run_dirs))
    results = list(map(_read, paths))
    file = folder / "comparison.json"
    taken = any((folder / name).exists() for name in ("report.html", "figures", "stages"))
    if taken and not file.exists():
        raise InputError(f"{folder} holds other results: give the comparison its own --workdir")
    runs = [_row(name, own) for name, own in zip(_names(paths, results), results, strict=True)]
    summary = {"runs": runs, "collapse": _collapse(runs)}
    summary |= standings(runs, GateSettings.from_config(config), ScoreGate.from_config(config))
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
    if not found.keys() & {"geometry", "crosscoder", "baselines"}:
        raise InputError(f"{path} is not a run folder with results")
    return found


def _names(paths: Sequence[Path], results: Sequence[dict[str, Summary]]) -> list[str]:
    """A run goes by its model, and by as much of its folder as tells it from the others."""
    models = [outcomes.short_name(own["config"]["model"]["name"]) for own in results]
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
    sal = results.get("sal")
    compared = [stage for stage in ("geometry", "sal", "baselines") if stage in results]
    return {
        "name": name,
        "family": outcomes.family_of(run["model"]["name"]),
        **{key: run[key] for key in ("model", "corpus", "config")},
        "span_corpus": run.get("span_corpus", run["corpus"]),
        "methods": {stage: versions_of(stage, results[stage]) for stage in compared},
        "geometry": pick(results.get("geometry", {}).get("ordinary"), *_GEOMETRY),
        "sparsity": pick(training.get("held_out"), "active_per_layer", "normalised_mse"),
        "features": pick(
            results.get("features"), "layers", "onsets", "dead_rate", "explainable_rate"
        ),
        "sal": sal and _soundness(sal),
        "baselines": pick(results.get("baselines") or (sal or {}).get("baselines"), *_BASELINES),
    }


def _soundness(sal: Summary) -> Summary:
    return {key: sal.get(key) for key in _SAL + _SCORE} | {"older_method": "score" not in sal}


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
