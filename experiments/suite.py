"""Runs one command on several models, and saves the figures and tables made from them."""

import argparse
import csv
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from latent_jax import cli, files
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report import Results, rendering
from latent_jax.report.panels import plain_label
from latent_jax.soundness.outcomes import short_name

_LAW_FLAGS = ("--config.sal.table=", "--config.sal.before=", "--config.sal.target_accuracy=")


class Suite:
    """Each model has its own process and folder, so one failure loses none of the others.

    Attributes:
        runs: The results of each model that finished, by name.
        comparison: The `comparison.json` of those.
    """

    def __init__(self, description: str, command: str, config: str, models: Sequence[str]) -> None:
        parser = argparse.ArgumentParser(
            description=description,
            epilog="Any --config.KEY=VALUE is passed on to every run.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--workdir", help="needed unless it is a dry run")
        parser.add_argument("--dry-run", action="store_true", help="print what each model needs")
        parser.add_argument("--models", nargs="+", default=models, help="default: the paper's")
        parser.add_argument("--config", default=config, help=f"default: {config}")
        parser.add_argument("--command", default=command, choices=[command, "audit"])
        arguments, overrides = parser.parse_known_args()
        if not (arguments.workdir or arguments.dry_run):
            parser.error("--workdir is required")
        self._folder = files.local_folder(arguments.workdir or "")
        self._left = {}
        finished = []
        if len(set(map(short_name, arguments.models))) < len(arguments.models):
            parser.error("two models have the same name, and would share a folder")
        # The law is fitted to the SAL of all the models, so only the comparison gets its table.
        own = [flag for flag in overrides if not flag.startswith(_LAW_FLAGS)]
        for model in arguments.models:
            folder = self._folder / "runs" / short_name(model)
            flags = [f"--config={arguments.config}", *own, f"--config.model.name={model}"]
            run = [sys.executable, "-m", "latent_jax", arguments.command, *flags]
            place = "--dry-run" if arguments.dry_run else f"--workdir={folder}"
            if code := subprocess.call([*run, place]):
                self._left[model] = code
            else:
                finished.append(folder)
        if arguments.dry_run:
            sys.exit(int(bool(self._left)))
        if not finished:
            self.finish()
        compare = ["compare", *map(str, finished), f"--config={arguments.config}", *overrides]
        if code := cli.main([*compare, f"--workdir={self._folder / 'comparison'}"]):
            sys.exit(code)
        self.comparison = files.read_json(self._folder / "comparison" / "comparison.json")
        self.runs: dict[str, Results] = {f.name: RunFolder(f).results() for f in finished}

    def figure(self, name: str, draw: Callable[[Any, "Suite"], None], height: float) -> None:
        files.write_bytes(self._folder / f"{name}.png", rendering.png(draw, self, height))

    def rows(self, name: str, draw: Callable[[Any, Results], None]) -> None:
        """A figure of a run's report, with a row for each model."""

        def each(figure: Any, _: Suite) -> None:
            parts = figure.subfigures(len(self.runs), squeeze=False).ravel()
            for part, (model, results) in zip(parts, self.runs.items(), strict=True):
                part.suptitle(plain_label(model), fontweight="bold")
                draw(part, results)

        self.figure(name, each, 3 * len(self.runs))

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        with (self._folder / f"{name}.csv").open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file).writerows(
                [rendering.spreadsheet_text(x) if isinstance(x, str) else x for x in row]
                for row in [header, *rows]
            )

    def finish(self) -> None:
        """Exits with 0 only if every model finished."""
        for model, code in self._left.items():
            print(
                model,
                "awaits its batch answers." if code == cli.EXIT_AWAITING_ANSWERS else "failed.",
            )
        print(f"Results: {self._folder}")
        waiting = set(self._left.values()) == {cli.EXIT_AWAITING_ANSWERS}
        sys.exit(cli.EXIT_AWAITING_ANSWERS if waiting else int(bool(self._left)))
