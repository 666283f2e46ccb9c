"""`latent-jax status`: what ran in a folder, when, with what, and at what cost and size."""

import logging
import os
from collections.abc import Iterator, Sequence

from latent_jax import config as configs
from latent_jax import files, report
from latent_jax.analyses.declaration import ANALYSES
from latent_jax.pipeline import publishing
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.history import read_history
from latent_jax.pipeline.store.result import Summary
from latent_jax.report.results import Results, size_in_words

_log = logging.getLogger(__name__)


def status(workdir: str | os.PathLike[str]) -> str:
    """Logs and returns the overview. It changes nothing, so a run may be going on."""
    folder = RunFolder.existing(workdir)
    results = folder.results()
    run = results.summaries["config"]
    settings = configs.shareable(run["config"])
    defaults = configs.shareable(configs.load_config())
    chosen = [
        f"  {key}={value!r}"
        for key, value in settings.items()
        if files.digest(value) != files.digest(defaults[key])
    ]
    heading = "Settings that are not the defaults:" if chosen else "Settings are the defaults."
    lines = [report.describe_inputs(run), "", heading, *chosen]
    lines += ["", *_table(["Stage", "State", "Seconds", "Size", "Made"], _stages(folder, results))]
    if history := read_history(folder):
        titles = ["Command", "Started", "Seconds", "Requests", "Tokens", "Disk", "Outcome"]
        lines += ["", *_table(titles, map(_command, history))]
    lines.append("")
    if "sal" in results.summaries:
        lines.append(f"Verdict: {results.summaries['sal']['verdict']}.")
    lines.append(f"The folder takes {size_in_words(files.disk_use(folder.path))}.")
    text = "\n".join(lines)
    _log.info(text)
    return text


def _stages(folder: RunFolder, results: Results) -> Iterator[list[str]]:
    run = results.summaries["config"]
    outdated = publishing.outdated(results)
    for name, key in run["stages"].items():
        result = folder.result(key)
        if name in ANALYSES or not result.folder.exists():
            continue
        made = {"date": "", "libraries": run["versions"], "devices": run["devices"]}
        making = report.describe_making(result.record() or made).lstrip(", ")
        if name in outdated:
            making += ", by an older method"
        seconds = f"{run['seconds'].get(name, 0):,.1f}"
        yield [name, "finished", seconds, size_in_words(files.disk_use(result.folder)), making]
    for name, stage in STAGES.items():
        if name not in run["stages"] and stage.command and stage.publishes and not stage.enabled:
            yield [name, "not yet", "", "", ""]


def _command(entry: Summary) -> list[str]:
    notes = [entry["outcome"]]
    if entry["changed"]:
        notes.append(" ".join(f"{key}={value}" for key, value in entry["changed"].items()))
    return [
        entry["command"],
        _date(entry["date"]),
        f"{entry['seconds']:,.1f}",
        f"{entry['judge']['requests']:,}",
        f"{entry['judge']['tokens']:,}",
        size_in_words(entry["disk_bytes"]),
        ", with ".join(notes),
    ]


def _date(iso: str) -> str:
    return f"{iso[:10]} {iso[11:16]} UTC"


def _table(titles: list[str], rows: Iterator[Sequence[str]]) -> Iterator[str]:
    """Numbers stand between the second column and the last, and are set flush right."""
    cells = [titles, *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        words = [cell.ljust(width) for cell, width in zip(row[:2], widths, strict=False)]
        numbers = [cell.rjust(width) for cell, width in zip(row[2:-1], widths[2:], strict=False)]
        yield "  ".join([*words, *numbers, row[-1]]).rstrip()
