"""A user's table: for each model, its accuracy after reinforcement learning and its predictors."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from latent_jax.errors import InputError
from latent_jax.soundness.level import MAX_SAL
from latent_jax.soundness.predictor_names import PREDICTORS
from latent_jax.text.fields import Fields, Row
from latent_jax.text.readers import read_rows

_SHARES = ("accuracy", "pass_at_1", "pass_at_k", "before")
_HEADINGS = {key: key for key in PREDICTORS} | {"pass@1": "pass_at_1", "pass@k": "pass_at_k"}
_ACCURACY_HEADINGS = ("accuracy", "accuracy (%)", "average")
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,2})?)\s*(%?)")
_SUMMARY_ROWS = ("total", "grand total", "sum", "mean", "average", "avg", "median")
_MISSING = ("", "-", "–", "—", "n/a", "na", "nan", "null", "none", "#n/a")


class Outcome(NamedTuple):
    """One model of the table. Accuracies and pass rates are fractions.

    Attributes:
        measured: Those of `PREDICTORS` that are known.
    """

    model: str
    family: str
    accuracy: float | None
    measured: dict[str, float]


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


def read_outcomes(file: str, column: str | None = None, before: str | None = None) -> list[Outcome]:
    """Reads `model`, an accuracy and, if they are there, `family` and any of the predictors.

    Args:
        column: The heading of the accuracy, if it is not a usual one.
        before: A second such table, of accuracies before reinforcement learning.
    """
    outcomes = _read(file, [column] if column else _ACCURACY_HEADINGS)
    if not before:
        return outcomes
    earlier = _read(before, [column, *_ACCURACY_HEADINGS] if column else _ACCURACY_HEADINGS)
    known = {row.model: {"before": row.accuracy} for row in earlier if row.accuracy is not None}
    outcomes = with_measured(outcomes, known)
    if not any("before" in row.measured for row in outcomes):
        raise InputError(f"{before} has the accuracy of no model of {file}")
    return outcomes


def _read(file: str, accuracy_headings: Sequence[str]) -> list[Outcome]:
    taken = accuracy_headings[0].strip().casefold()
    headings = [heading for heading in _HEADINGS if heading != taken]
    choices = tuple(("model", heading) for heading in accuracy_headings)
    fields = Fields(choices, ("family", *headings), "; set sal.column to the accuracy's")
    filled = (row for row in read_rows(Path(file).expanduser(), fields) if any(row.cells))
    rows = [row for row in filled if row.cells[0].strip(" :").casefold() not in _SUMMARY_ROWS]
    accuracies = _column(file, "accuracy", rows, [row.cells[1] for row in rows])
    measured: list[dict[str, float]] = [{} for _ in rows]
    for index, heading in enumerate(headings, start=1):
        key = _HEADINGS[heading]
        values = _column(file, key, rows, [row.optional[index] for row in rows])
        for own, value in zip(measured, values, strict=True):
            if value is not None:
                own[key] = value
    outcomes: dict[str, Outcome] = {}
    for row, accuracy, own in zip(rows, accuracies, measured, strict=True):
        model = unicodedata.normalize("NFC", row.cells[0].strip())
        if not model:
            raise InputError(f"{file}: line {row.number}: the model has no name")
        if model.casefold() in outcomes:
            raise InputError(f"{file}: line {row.number}: {model} is listed twice")
        family = row.optional[0] or family_of(model)
        outcomes[model.casefold()] = Outcome(model, family, accuracy, own)
    return list(outcomes.values())


def _column(file: str, key: str, rows: list[Row], texts: list[str | None]) -> list[float | None]:
    """The numbers of one column. None of them needs a thousands mark."""
    values: list[float | None] = []
    bare = []
    for row, cell in zip(rows, texts, strict=True):
        text = (cell or "").strip().replace("−", "-")
        if text.lower() in _MISSING:
            values.append(None)
            continue
        match = _NUMBER.fullmatch(text)
        if not match:
            raise InputError(f"{file}: line {row.number}: {text!r} is not a number")
        value = float(match[1].replace(",", "."))
        percent = bool(match[2])
        if fault := _fault(key, value, percent):
            raise InputError(f"{file}: line {row.number}: {fault}, not {text}")
        if value and not percent:
            bare.append(value)
        values.append(value / 100 if key in _SHARES and (percent or value > 1) else value)
    if key in _SHARES and bare and min(bare) <= 1 < max(bare):
        raise InputError(
            f"{file}: {min(bare):g} and {max(bare):g}, under {PREDICTORS.get(key, key)}, could be "
            "in different units; write them all as fractions, or all with a % sign"
        )
    return values


def _fault(key: str, value: float, percent: bool) -> str | None:
    if key in _SHARES:
        return None if 0 <= value <= 100 else f"{PREDICTORS.get(key, key)} is from 0 to 100%"
    if key == "sal" and (percent or not 0 <= value <= MAX_SAL):
        return f"a SAL is in nats, from 0 to {MAX_SAL:.3f}"
    if percent:
        return f"{PREDICTORS[key]} is a plain number"
    return f"{PREDICTORS[key]} is 0 or more" if key != "score" and value < 0 else None


def with_measured(
    outcomes: list[Outcome], measured: Mapping[str, Mapping[str, float]]
) -> list[Outcome]:
    """Fills in the predictors that the table leaves out, from those of each measured model.

    A row is a measured model if one name is the end of the other, as `final` is of `exp1/final`.
    A match that could be wrong is refused.
    """
    names = [row.model for row in outcomes]
    offered = {key for own in measured.values() for key in own}
    filled = []
    for row in outcomes:
        model = _match(row.model, measured, names) if offered - row.measured.keys() else None
        filled.append(row._replace(measured={**measured[model], **row.measured}) if model else row)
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
        raise InputError(f"the table's {name} may or may not be {shown}: give it that name")
    return None


def _parts(name: str) -> tuple[str, ...]:
    return Path(name.casefold().removesuffix(".gguf")).parts or ("",)


def _fits(first: str, second: str) -> bool:
    return all(a == b for a, b in zip(_parts(first)[::-1], _parts(second)[::-1], strict=False))
