"""SAL of a table of labelled rules, as `judge.parquet` holds them."""

from collections.abc import Sequence
from typing import Any

from latent_jax.soundness.level import SalResult, sal

Row = dict[str, Any]
PREMISES = (1, 2)


def pool(table: Sequence[Row]) -> list[Row]:
    """The rules that SAL is measured on: equal numbers of each kind, all with a label."""
    return alternate([of_kind(table, premises) for premises in PREMISES])


def of_kind(table: Sequence[Row], premises: int) -> list[Row]:
    return [row for row in table if row["label"] and len(row["premises"]) == premises]


def measure(rows: Sequence[Row], bins: int, **options: int) -> SalResult:
    confidences = [row["confidence"] for row in rows]
    labels = [row["label"] for row in rows]
    kinds = [len(row["premises"]) for row in rows]
    return sal(confidences, labels, bins, kinds, **options)


def alternate(kinds: Sequence[Sequence[Any]]) -> list[Any]:
    return [rule for one_of_each in zip(*kinds, strict=False) for rule in one_of_each]
