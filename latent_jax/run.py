"""A run folder from Python: `audit` makes or extends one, and `load_run` opens one."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from latent_jax import config as configs
from latent_jax import migrations, pipeline
from latent_jax.errors import InputError
from latent_jax.pipeline import publishing
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.history import read_history
from latent_jax.report.panels import TOKEN_SETS

if TYPE_CHECKING:
    import pandas as pd

    from latent_jax.analyses.metrics import Metric
    from latent_jax.oracle import RuleText

_RULE_COLUMNS = "premises conclusion premise_texts conclusion_text support joint confidence"


def audit(
    config: ConfigDict | Mapping[str, Any],
    workdir: str | os.PathLike[str],
    command: str = "audit",
    *,
    judge: Callable[[RuleText], str] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    switch_inputs: bool = False,
) -> Run:
    """Does what `latent-jax COMMAND` does, and opens the folder.

    Args:
        config: The settings to change, by dotted key or as a ConfigDict. All others are the
            folder's own, or the defaults in a new one.
        judge: Labels a rule `strict`, `plausible` or `noise`, in place of a language model. It is
            taken to be exact, so it gets no check.
        metrics: Functions by name, each from one layer's residuals [tokens, width] to a number.
        switch_inputs: Whether the folder may be pointed at another model or corpus.

    Raises:
        AwaitingAnswers: When requests have been written to batch files.
    """
    if not isinstance(metrics or {}, Mapping) or not all(map(callable, (metrics or {}).values())):
        raise InputError("metrics must be a dict from names to functions")
    if not (judge is None or callable(judge)):
        raise InputError("judge must be a function: name a language model in judge.model")
    if not isinstance(config, ConfigDict):
        config = configs.named_settings(None, config)
    if metrics and command not in ("audit", "geometry"):
        raise InputError(f"metrics are measured by audit and geometry, not by {command}")
    if command in list(STAGES)[: list(STAGES).index("judge")]:
        judge = None  # The command ends before any rule is judged.
    functions = {"judge": judge, "metrics": metrics}
    pipeline.run(command, config, workdir, switch_inputs=switch_inputs, functions=functions)
    return load_run(workdir)


def load_run(workdir: str | os.PathLike[str]) -> Run:
    """Opens a run folder. It needs no weights, and neither changes nor runs anything in it."""
    return Run(RunFolder.existing(workdir))


class Run:
    """The results of a folder's current settings. Features have the same ids in every table.

    Attributes:
        path: The folder.
        report: Its `report.html`.
        config: Its settings.
        results: The content of each published JSON file, by its name, such as `sal`.
        outdated: The names of the results that an older method made.
        history: A dict for each command that has worked on the folder.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._stored = folder.results()
        self.path = folder.path
        self.report = folder.report
        self.config = configs.complete({}, migrations.remembered(folder)["config"])
        self.results = {n: own for n, own in self._stored.summaries.items() if n != "config"}
        self.outdated = publishing.outdated(self._stored)
        self.history = read_history(folder)

    def __repr__(self) -> str:
        names = [
            f"{name} (older method)" if name in self.outdated else name for name in self.results
        ]
        return f"<Run {self.path} of {self.config.model.name}: {', '.join(names) or 'no results'}>"

    @functools.cached_property
    def profiles(self) -> pd.DataFrame:
        """A row for each layer. Columns are of ordinary tokens, unless they end in `_all`."""
        import pandas as pd

        geometry = self._require("geometry")
        columns = {"depth": geometry["depth"]}
        for name in reversed(TOKEN_SETS):
            suffix = "" if name == "ordinary" else f"_{name}"
            lists = {key: own for key, own in geometry[name].items() if isinstance(own, list)}
            columns |= {key + suffix: values for key, values in lists.items()}
        for name, values in self.results.get("metrics", {}).get("metrics", {}).items():
            columns[f"metric_{name}" if name in columns else name] = values
        return pd.DataFrame(columns).apply(pd.to_numeric).rename_axis("layer")

    @functools.cached_property
    def features(self) -> pd.DataFrame:
        """A row for each explained feature, indexed by its id."""
        import pandas as pd

        self._require("features")
        rows = self._stored.tables["features"]
        table = pd.DataFrame(rows, columns=None if rows else ["feature", "description", "passed"])
        return table.set_index("feature", drop=False).rename_axis(None)

    @functools.cached_property
    def rules(self) -> pd.DataFrame:
        """The `sampled` rules, which have labels, and then the rest of the `top` rules."""
        import pandas as pd

        self._require("rules")
        rows: dict[tuple[int, ...], dict[str, Any]] = {}
        for stage, mark in {"judge": "sampled", "rules": "top"}.items():
            for rule in self._stored.tables.get(stage, ()):
                row = rule | {"premises": tuple(rule["premises"]), "sampled": False, "top": False}
                rows.setdefault((*rule["premises"], rule["conclusion"]), row)[mark] = True
        usual = [*_RULE_COLUMNS.split(), "label", "rationale", "sampled", "top"]
        columns = list(dict.fromkeys([*usual, *next(iter(rows.values()), ())]))
        return pd.DataFrame(list(rows.values()), columns=columns)

    def _require(self, stage: str) -> dict[str, Any]:
        if stage not in self.results:
            raise InputError(f"{self.path} has no {stage} yet: run latent-jax {stage} there")
        return self.results[stage]
