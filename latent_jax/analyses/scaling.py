"""Do the profiles of models of several sizes fall onto one curve?"""

from pathlib import Path
from typing import Annotated

from latent_jax import files, geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.errors import InputError, UndefinedResult
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Identified, Source
from latent_jax.pipeline.stages.geometry import statistics
from latent_jax.pipeline.store.result import Result
from latent_jax.report import collapse
from latent_jax.report.panels import Panel
from latent_jax.report.results import Summary, without_folders
from latent_jax.settings import Settings, Trait


class ScalingSettings(Settings):
    section = "geometry"

    other_runs: Annotated[tuple[str, ...], Trait.PATH] = ()
    """Run folders of models of other sizes on the same corpus, for finite-size scaling."""


class _OtherRuns(Identified):
    def __init__(self, settings: ScalingSettings, context: Context) -> None:
        folders = settings.other_runs
        found = context.recall(
            "other runs", folders, lambda: [*map(_profile, folders)], exist(folders)
        )
        self.profiles: list[Summary] = without_folders(found)
        self.identity = {"other runs": files.digest(self.profiles)} if folders else {}


def _profile(folder: str) -> Summary:
    file = Path(folder).expanduser() / "geometry.json"
    if not file.exists():
        raise InputError(f"config.geometry.other_runs: {folder} has no geometry.json")
    result = files.read_json(file)
    return {
        "name": result["model"]["name"],
        "parameters": result["model"]["parameters"],
        "corpus": result["corpus"]["digest"],
        "omega_mean": result["ordinary"]["omega_mean"],
    }


@analysis(
    version=1,
    group=Group.AUTOMATIC,
    inputs={
        "profiles": statistics,
        "model": MODEL,
        "text": TEXT,
        "others": Source(_OtherRuns, {"settings": ScalingSettings, "context": CONTEXT}),
    },
    enabled=lambda others: bool(others.profiles),
    findings=lambda result: [collapse.finding(result)],
    figure=Panel(
        "Finite-size scaling",
        "The best collapse of these models' profiles of mean Ω onto one curve.",
        collapse.draw,
        height=3.6,
    ),
)
def scaling(profiles: Result, model: Model, text: Text, others: _OtherRuns) -> Summary:
    for run in others.profiles:
        if run["corpus"] != text.about["digest"]:
            raise UndefinedResult(f"the run of {run['name']} measured another corpus")
    own = without_folders(model.about) | profiles.summary()["ordinary"]
    runs = [own, *others.profiles]
    sizes = [run["parameters"] for run in runs]
    found = geometry.finite_size_scaling(sizes, [run["omega_mean"] for run in runs])
    return {"models": [run["name"] for run in runs], **vars(found)}
