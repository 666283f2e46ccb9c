"""The analyses stage: gathers those that the config asks for, and their verdicts on the paper."""

# Each import declares an analysis, and the report keeps their order.
# isort: off
from collections.abc import Iterator

from latent_jax.analyses import phases, bulk, dimension, contraction, curvature  # noqa: F401
from latent_jax.analyses import prototypes, fisher, attention  # noqa: F401
from latent_jax.analyses import objects, quantisation, reasoning, random_weights  # noqa: F401
from latent_jax.analyses import scaling  # noqa: F401

# isort: on
from latent_jax.analyses.declaration import ANALYSES, Group
from latent_jax.errors import InputError
from latent_jax.pipeline.stage import Input, choice, stage
from latent_jax.pipeline.stages.geometry import statistics
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report.results import Finding, Part
from latent_jax.settings import Settings


class AnalysisSettings(Settings):
    section = "geometry"

    analyses: tuple[str, ...] = ("default",)
    """The analyses to run: their names, `default` or `all`. Empty for none."""


@choice(settings=AnalysisSettings)
def _wanted(settings: AnalysisSettings) -> dict[str, Input]:
    optional = [name for name, own in ANALYSES.items() if own.group is not Group.AUTOMATIC]
    default = [name for name in optional if ANALYSES[name].group is Group.DEFAULT]
    groups = {"default": default, "all": optional}
    names = {name for item in settings.analyses for name in groups.get(item, [item])}
    if unknown := names - set(optional):
        raise InputError(
            f"config.geometry.analyses takes {', '.join([*groups, *optional])}, not "
            f"{min(unknown)!r} (an analysis of your own needs --plugin=FILE)"
        )
    return {n: own.stage for n, own in ANALYSES.items() if n in names or n not in optional}


def _findings(summary: Summary) -> Iterator[Finding]:
    """Verdicts come first, then the claims that have none, then all else."""
    results = summary["results"]
    for claim in summary["claims"]:
        whose = "The" if claim.get("own") else "The paper's"
        subject = claim["name"].replace("jump", "a jump")
        yield Finding(f"{whose} claim of {subject} is {claim['verdict']}.", claim["sentence"])
    for name, own in ANALYSES.items():
        for subject in own.tests if results else ():
            headline = f"The paper's claim of {subject}"
            if name not in results:
                flag = f"--config.geometry.analyses=default,{name}"
                yield Finding(f"{headline} was not tested.", "To test it, add:", (flag,))
            elif "undefined" in results[name]:
                detail = f"It is undefined here: {results[name]['undefined']}."
                yield Finding(f"{headline} is inconclusive.", detail)
    for name, own in ANALYSES.items():
        if name in results and "undefined" not in results[name]:
            yield from own.findings(results[name])
        elif name in results and not own.tests:
            detail = f"The reason: {results[name]['undefined']}."
            yield Finding(f"The analysis '{name}' is undefined here.", detail)


@stage(
    "analyses",
    version=1,
    inputs={"profiles": statistics, "wanted": _wanted},
    part=Part.GEOMETRY,
    findings=_findings,
    figures=lambda: [own.panel for own in ANALYSES.values() if own.panel],
    command=False,
)
def analyses(wanted: dict[str, Result | None]) -> Summary:
    summaries = {name: result.summary() for name, result in wanted.items() if result}
    claims = []
    for name, own in summaries.items():
        ours = ANALYSES[name].stage.run.__module__.startswith("latent_jax.")
        for claim in own["result"].pop("claims", []):
            claims.append(claim if ours else claim | {"own": True})
    return {
        "claims": claims,
        "results": {name: own["result"] for name, own in summaries.items()},
        "seconds_each": {name: own["seconds"] for name, own in summaries.items()},
        "seconds": sum(own["seconds"] for own in summaries.values()),
    }
