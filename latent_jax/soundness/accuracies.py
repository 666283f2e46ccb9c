"""A user's table of accuracy after reinforcement learning, and the law that it gives."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from latent_jax.errors import InputError
from latent_jax.soundness.level import MAX_SAL
from latent_jax.soundness.scaling import PAPER_LAW, ScalingLaw, fit_scaling_law
from latent_jax.soundness.settings import GateSettings
from latent_jax.text.fields import Fields, Row
from latent_jax.text.readers import read_rows

_COLUMNS = ("accuracy", "accuracy (%)", "average")
_NUMBER = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?)\s*(%?)")
_SUMMARY_ROWS = ("total", "grand total", "sum", "mean", "average", "avg", "median")
_MISSING = ("", "-", "–", "—", "n/a", "na", "nan", "null", "none", "#n/a")


class Outcome(NamedTuple):
    """One model of the table. Its accuracy is a fraction."""

    model: str
    family: str
    sal: float | None
    accuracy: float | None


def short_name(model: str) -> str:
    return Path(model).name.removesuffix(".gguf")


def family_of(model: str) -> str:
    """The letters that a model's name starts with.

    >>> family_of("Qwen/Qwen2.5-7B"), family_of("meta-llama/Meta-Llama-3-8B")
    ('Qwen', 'Llama')
    """
    name = short_name(model).removeprefix("Meta-")
    letters = re.match(r"[^\W\d_]+", name)
    return letters[0] if letters else name


def read_outcomes(file: str, column: str | None = None) -> list[Outcome]:
    """Reads `model`, an accuracy and, if they are there, `sal` and `family`."""
    choices = tuple(("model", name) for name in ([column] if column else _COLUMNS))
    fields = Fields(choices, ("sal", "family"), "; set sal.column to the accuracy's")
    filled = (row for row in read_rows(Path(file).expanduser(), fields) if any(row.cells))
    rows = [row for row in filled if row.cells[0].strip(" :").casefold() not in _SUMMARY_ROWS]

    def number(row: Row, text: str | None) -> tuple[float | None, bool]:
        """The value, and whether it has a percent sign. No value here needs a thousands mark."""
        text = (text or "").strip()
        if text.lower() in _MISSING:
            return None, False
        match = _NUMBER.fullmatch(text)
        if not match:
            raise InputError(f"{file}: line {row.number}: {text!r} is not a number of 0 or more")
        return float(match[1].replace(",", ".")), bool(match[2])

    accuracies = [number(row, row.cells[1]) for row in rows]
    bare = [value for value, percent in accuracies if value and not percent]
    if bare and min(bare) <= 1 < max(bare):
        raise InputError(
            f"{file}: the accuracies {min(bare):g} and {max(bare):g} could be in different units; "
            "write them all as fractions, or all with a % sign"
        )
    outcomes: dict[str, Outcome] = {}
    for row, (accuracy, percent) in zip(rows, accuracies, strict=True):
        model = unicodedata.normalize("NFC", row.cells[0].strip())
        sal, sal_percent = number(row, row.optional[0])
        if accuracy and (percent or accuracy > 1):
            accuracy /= 100
        faults = {
            "the model has no name": not model,
            f"{model} is listed twice": model.casefold() in outcomes,
            "an accuracy must be under 100%": (accuracy or 0) >= 1,
            f"a SAL is in nats, from 0 to {MAX_SAL:.3f}": sal_percent or (sal or 0) > MAX_SAL,
            "the law cannot fit an accuracy of 0": accuracy == 0 and bool(sal),
        }
        if fault := next((text for text, holds in faults.items() if holds), None):
            raise InputError(f"{file}: line {row.number}: {fault}")
        family = row.optional[1] or family_of(model)
        outcomes[model.casefold()] = Outcome(model, family, sal, accuracy)
    return list(outcomes.values())


def with_measured(outcomes: list[Outcome], measured: Mapping[str, float]) -> list[Outcome]:
    """Fills in the SAL of models that the table leaves without one.

    A row is a measured model if one name is the end of the other, as `final` is of `exp1/final`.
    A match that could be wrong is refused.
    """
    names = [row.model for row in outcomes]
    filled = []
    for row in outcomes:
        model = _match(row.model, measured, names) if row.sal is None else None
        filled.append(row._replace(sal=measured[model]) if model else row)
    return filled


def _match(name: str, models: Iterable[str], rows: list[str]) -> str | None:
    namesakes = [model for model in models if _parts(model)[-1] == _parts(name)[-1]]
    exact = [model for model in namesakes if _parts(model) == _parts(name)]
    if len(exact) == 1:
        return exact[0]
    others = [row for row in rows if row != name]
    free = [model for model in namesakes if _parts(model) not in map(_parts, others)]
    fitting = [model for model in free if _fits(name, model)]
    unclaimed = [model for model in free if not any(_fits(row, model) for row in others)]
    if len(fitting) == 1 and fitting[0] in unclaimed:
        return fitting[0]
    if doubtful := fitting or unclaimed:
        shown = " or ".join("/".join(_parts(model)[-2:]) for model in doubtful)
        raise InputError(f"the table's {name} may or may not be {shown}: name it as the run does")
    return None


def _parts(name: str) -> tuple[str, ...]:
    return Path(name.casefold().removesuffix(".gguf")).parts or ("",)


def _fits(first: str, second: str) -> bool:
    return all(a == b for a, b in zip(_parts(first)[::-1], _parts(second)[::-1], strict=False))


def fit_outcomes(outcomes: list[Outcome]) -> ScalingLaw:
    points = [
        (row.sal, 1 - row.accuracy, row.family.casefold())
        for row in outcomes
        if row.sal is not None and row.accuracy is not None
    ]
    if len(points) < 2:
        raise InputError(
            f"the law needs two or more models with both a sal and an accuracy, not {len(points)}"
        )
    sal_values, error_rates, families = zip(*points, strict=True)
    return fit_scaling_law(sal_values, error_rates, families)


def configured_law(settings: GateSettings) -> ScalingLaw:
    """The law of `sal.table`, or else the paper's."""
    if not settings.table:
        return PAPER_LAW
    return fit_outcomes(read_outcomes(settings.table, settings.column))


def prediction(law: ScalingLaw, sal: float | None) -> dict[str, Any] | None:
    """The accuracy after reinforcement learning, and its interval if the law has one."""
    if sal is None:
        return None
    interval = law.interval(sal)
    return {
        "accuracy": 1 - float(law.predict(sal)),
        "interval": None if interval is None else (1 - interval[::-1]).tolist(),
    }


def threshold(settings: GateSettings, law: ScalingLaw) -> float:
    """`sal.threshold`, unless `sal.target_accuracy` asks the law for one."""
    target = settings.target_accuracy
    return law.sal_needed(1 - target) if target else settings.threshold
