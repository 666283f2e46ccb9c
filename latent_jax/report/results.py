"""What the report is made from, and the findings that it opens with."""

import dataclasses
import enum
import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

Summary = dict[str, Any]
_PATH_KEYS = ("name", "model", "models", "explainer")


def without_folders(value: Any, key: str = "name") -> Any:
    """Local files by their names alone, since pages are shared.

    >>> without_folders({"models": ["/home/me/a.gguf", "lab/b"], "prompt": "/ 2"})
    {'models': ['a.gguf', 'lab/b'], 'prompt': '/ 2'}
    """
    if isinstance(value, dict):
        return {name: without_folders(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_folders(item, key) for item in value]
    if isinstance(value, str) and key in _PATH_KEYS:
        path = PureWindowsPath(value)  # It knows both separators.
        return path.name if path.anchor or value.startswith(("~", ".")) else value
    return value


@dataclasses.dataclass(frozen=True)
class Results:
    """The JSON files, arrays and tables of a run folder, by name. Unfinished stages are absent."""

    summaries: dict[str, Summary]
    arrays: Mapping[str, dict[str, np.ndarray]]
    tables: Mapping[str, list[dict[str, Any]]]


@dataclasses.dataclass(frozen=True)
class Finding:
    """One result in plain words.

    Attributes:
        headline: The result in a sentence.
        detail: The numbers behind it.
        flags: Lines to show as they are, such as flags that the detail recommends.
    """

    headline: str
    detail: str
    flags: tuple[str, ...] = ()

    def as_text(self) -> str:
        detail = textwrap.wrap(self.detail, 96, break_on_hyphens=False, break_long_words=False)
        lines = [*detail, *(f"  {flag}" for flag in self.flags)]
        return "\n  ".join([self.headline, *lines])


Findings = Callable[[Summary], Iterable[Finding]]


class Part(enum.Enum):
    """The parts of a report, in their order."""

    GEOMETRY = "Geometry"
    SOUNDNESS = "Soundness"
    OTHER = "Other"


def size_in_words(size: float) -> str:
    """Bytes, in the unit that suits them.

    >>> size_in_words(2_140_000_000), size_in_words(12_000)
    ('2.1 GB', '12.0 kB')
    """
    for unit, scale in {"GB": 1e9, "MB": 1e6}.items():
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:.1f} kB"
