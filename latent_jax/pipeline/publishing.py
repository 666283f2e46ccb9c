"""Keeps the top of a run folder, and its pages, true to the folder's settings."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from latent_jax import config as configs
from latent_jax import files, report
from latent_jax.errors import DamagedFile
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, TEXT
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Job, Plan
from latent_jax.pipeline.stages.traces import training_text
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report.panels import Chapter
from latent_jax.report.results import Results, without_folders

_PAGES = ("report.html", "atlas.html", "example.html")


def own_names() -> list[str]:
    """All that a run may write at the top of its folder."""
    return ["config.json", "figures", *_PAGES, *_published_names()]


def _published_names() -> Iterator[str]:
    for name, stage in STAGES.items():
        yield from (name + suffix for suffix in stage.publishes)
        yield from (f"{annotation}.json" for annotation in stage.annotations)


def describe(plan: Plan) -> Summary:
    """The model and corpora, as results describe them."""
    about = {"model": plan.value(MODEL).about, "corpus": plan.value(TEXT).about}
    others = {"traces": plan.value(training_text), "span_corpus": plan.value(SPAN_TEXT)}
    for name, text in others.items():
        if text is not plan.value(TEXT) and text.about["digest"]:
            about[name] = text.about
    return about


def mend(folder: RunFolder) -> None:
    """Restores damaged results from the top of the folder, before anything there is replaced."""
    for name, key in folder.read_config().get("stages", {}).items():
        result = folder.result(key)
        result.restore_from(folder.path)
        for own in STAGES[name].annotations if name in STAGES else ():
            stored = result.folder / f"{own}.json"
            copy = folder.path / stored.name
            if stored.exists() and not files.is_json(stored) and files.is_json(copy):
                files.copy(copy, stored)


def publish(plan: Plan) -> None:
    """Saves the settings, and makes the top of the folder show their results and no others."""
    folder = plan.context.folder
    earlier = folder.read_config()
    about = describe(plan)
    shown = _shown(plan)
    wanted: dict[str, Path | bytes] = {}
    for name, result in shown.items():
        stage = STAGES[name]
        wanted |= {name + suffix: result.file(suffix) for suffix in stage.publishes}
        added = [own for own in stage.annotations if (result.folder / f"{own}.json").exists()]
        for own in [name, *added] if stage.publishes else ():
            # Each JSON file also says what it is about, so that it can be shared alone.
            summary = files.read_json(result.folder / f"{own}.json")
            wanted[f"{own}.json"] = files.json_bytes(summary | without_folders(about))

    for name in {*_published_names(), *earlier.get("files", ())}:
        target = folder.path / Path(name).name
        if target.exists() and not _holds(target, wanted.get(name)):
            _remove_pages(folder)
            target.unlink()
    folder.write_config(_config(plan, about, shown, list(wanted)))
    for name, content in wanted.items():
        target = folder.path / name
        if target.exists():
            continue
        if isinstance(content, Path):
            files.copy(content, target)
        else:
            files.write_bytes(target, content)


def _holds(file: Path, content: Path | bytes | None) -> bool:
    if isinstance(content, Path):
        return files.checksum(file) == files.checksum(content)
    return content is not None and file.read_bytes() == content


def _shown(plan: Plan) -> dict[str, Result]:
    """Each stage's result under these settings: today's, or else that of an older method."""
    jobs = [job for job in map(plan.job, STAGES.values()) if job]
    # A result that is only ever read by other stages is checked when they read it.
    done = [job for job in jobs if (job.is_done() if job.stage.publishes else job.result.record())]
    shown = {}
    for job in jobs:
        result = job.result if job in done else _by_older_method(job, done, plan.context.folder)
        if result:
            shown[job.stage.name] = result
    return shown


def _by_older_method(job: Job, done: list[Job], folder: RunFolder) -> Result | None:
    """It stands until something that it was made from is made anew, so the two never mix."""
    for result in folder.stored(job.stage.name) if job.stage.publishes else ():
        record = result.record()
        if record is None or not is_outdated(record["versions"]):
            continue
        versions = record["versions"]
        now = json.loads(json.dumps(job.depends))  # As a record holds it
        alike = record["depends"].items() <= now.items()
        before = [other for other in done if other.stage.name in versions]
        unmixed = all(other.versions.items() <= versions.items() for other in before)
        if alike and unmixed and result.is_whole():
            return result
    return None


def is_outdated(versions: dict[str, int]) -> bool:
    return any(name in STAGES and STAGES[name].version != own for name, own in versions.items())


def versions_of(name: str, summary: Summary) -> dict[str, int]:
    """Of the stages that made a published result. One with no record is from before any changed."""
    if "record" in summary:
        return summary["record"]["versions"]
    part = STAGES[name].part if name in STAGES else None
    names = [other for other, stage in STAGES.items() if stage.part is part]
    return dict.fromkeys(names[: names.index(name) + 1] if name in names else (), 1)


def outdated(results: Results) -> list[str]:
    """The published results that an older method made."""
    return [n for n, own in results.summaries.items() if is_outdated(versions_of(n, own))]


def _config(plan: Plan, about: Summary, shown: dict[str, Result], names: list[str]) -> Summary:
    summaries = {name: result.summary() for name, result in shown.items()}
    records = {name: summary["record"] for name, summary in summaries.items()}
    newest: Summary = max(records.values(), key=lambda record: record["date"], default={})
    return {
        "config": plan.config.to_dict(),
        **about,
        "stages": {name: result.key for name, result in shown.items()},
        "seconds": {name: own["seconds"] for name, own in summaries.items() if "seconds" in own},
        "kernels": {name: own["kernels"] for name, own in records.items() if own["kernels"]},
        "devices": newest.get("devices", []),
        "versions": newest.get("libraries", {}),
        "files": names,
        "memory": plan.context.memory,
    }


def chapters(results: Results) -> list[Chapter]:
    """What the report says and draws of each published result."""
    found = []
    old = outdated(results)
    for name, stage in STAGES.items():
        if stage.publishes:
            found.append(Chapter(name, stage.part, stage.findings, [*stage.figures()], name in old))
        found += [Chapter(extra, stage.part, own) for extra, own in stage.annotations.items()]
    return [chapter for chapter in found if chapter.name in results.summaries]


def write_report(folder: RunFolder) -> Path:
    """Writes the pages and figures for what the top of the folder holds."""
    results = folder.results()
    whole = [
        n for n, own in _figures(folder).items() if own and files.checksum(folder.path / n) == own
    ]
    drawn = {name: (folder.path / name).read_bytes() for name in whole}
    settings = configs.shareable(results.summaries["config"]["config"])
    pages = report.render(results, chapters(results), settings, drawn)
    if "features" in results.summaries:
        pages["atlas.html"] = report.render_atlas(results, results.tables["features"])
    for name, content in pages.items():
        files.write_bytes(folder.path / name, content)
    figures = {name: files.checksum(folder.path / name) for name in pages if name.endswith(".png")}
    files.write_json(folder.stages / "figures.json", {"drawn": figures})
    return folder.report


def _figures(folder: RunFolder) -> dict[str, str | None]:
    """Each with its checksum, if it is drawn. They stay for as long as results are only added."""
    figures = dict.fromkeys(panel.file for stage in STAGES.values() for panel in stage.figures())
    with contextlib.suppress(FileNotFoundError, DamagedFile):
        drawn = files.read_json(folder.stages / "figures.json")["drawn"]
        figures |= {f"figures/{Path(name).name}": own for name, own in drawn.items()}
    return figures


def _remove_pages(folder: RunFolder) -> None:
    for name in *_PAGES, *_figures(folder):
        (folder.path / name).unlink(missing_ok=True)
