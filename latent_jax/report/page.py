"""`report.html`: one file, with no script and nothing fetched from elsewhere."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from latent_jax.report import rendering
from latent_jax.report.panels import Chapter
from latent_jax.report.results import Finding, Part, Results, without_folders
from latent_jax.report.summary import describe_inputs, describe_making
from latent_jax.soundness import LABELS

_EXAMPLES = 4


def render(
    results: Results,
    chapters: Sequence[Chapter],
    settings: Mapping[str, Any],
    drawn: Mapping[str, bytes] | None = None,
    example: bool = False,
) -> dict[str, bytes]:
    """The page and its figures, by their paths in a run folder.

    Args:
        settings: Those that may be shown.
        drawn: Earlier figures of the same results. A plug-in's are drawn anew all the same.
        example: Makes the page say that it is one, and link to no atlas.
    """
    results = dataclasses.replace(results, summaries=without_folders(results.summaries))
    files = {}
    figures = []
    for chapter in sorted(chapters, key=lambda own: list(Part).index(own.part)):
        for panel in chapter.figures:
            source = panel.source(results)
            if not source:
                continue
            reusable = drawn if drawn and panel.draw.__module__.startswith("latent_jax.") else {}
            image = reusable.get(panel.file) or rendering.png(panel.draw, source, panel.height)
            files[panel.file] = image
            figures.append({"panel": panel, "image": image, "source": source})

    run = results.summaries["config"]
    judge = results.summaries.get("judge")
    if judge and not judge["check"]["competent"]:
        files["example.html"] = (resources.files("latent_jax.report") / "example.html").read_bytes()
    top = []
    for premises in 1, 2:
        rules = results.tables.get("rules", [])
        top += [rule for rule in rules if len(rule["premises"]) == premises][:_EXAMPLES]
    files["report.html"] = rendering.html(
        "report.html",
        run=run,
        inputs=describe_inputs(run),
        sections={part.value: _findings(part, chapters, results) for part in Part},
        outdated=[chapter.name for chapter in chapters if chapter.outdated],
        made={
            n: describe_making(own["record"])
            for n, own in results.summaries.items()
            if "record" in own
        },
        figures=figures,
        example=example,
        atlas="features" in results.summaries and not example,
        judge=judge,
        sal=results.summaries.get("sal"),
        examples=example_rules(results, _EXAMPLES),
        top=top,
        settings=[
            f"{key} = {json.dumps(own, ensure_ascii=False)}" for key, own in settings.items()
        ],
    )
    return files


def _findings(part: Part, chapters: Sequence[Chapter], results: Results) -> list[Finding]:
    """Soundness ends in a verdict, so it is told from the verdict back to its evidence."""
    own = [chapter for chapter in chapters if chapter.part is part]
    found = []
    for chapter in reversed(own) if part is Part.SOUNDNESS else own:
        for finding in chapter.findings(results.summaries[chapter.name]):
            mark = "By an older method: " if chapter.outdated else ""
            found.append(dataclasses.replace(finding, headline=mark + finding.headline))
    return found


def example_rules(results: Results, each: int) -> list[dict[str, Any]]:
    """The first of each class in the sample, so that none is picked for what the model did."""
    judged = results.tables.get("judge", [])
    chosen = []
    for label in LABELS:
        chosen += [rule for rule in judged if rule["label"] == label][:each]
    return chosen
