"""Which fields of a row are wanted, and the text that they hold."""

import functools
import json
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from latent_jax.errors import InputError


class Fields(NamedTuple):
    """What to read from each row. Case and spaces around a name count only to tell two apart.

    Attributes:
        choices: Sets of fields. The first set that a row has in full is read.
        optional: Further fields, which a row may lack.
        hint: What to do about a row that has none of the sets.
    """

    choices: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()
    hint: str = ""


class Row(NamedTuple):
    """The texts of a row's chosen fields, and of its optional ones: None for one that it lacks."""

    number: int
    cells: tuple[str, ...] = ()
    optional: tuple[str | None, ...] = ()


DOCUMENT_FIELDS = Fields(
    (("text",), ("question", "answer"), ("problem", "solution"), ("messages",)),
    hint="; set data.text_fields",
)


@functools.lru_cache(maxsize=256)
def find_fields(names: tuple[str, ...], choices: tuple[tuple[str, ...], ...]) -> tuple[int, ...]:
    """The positions in `names` of the first set of fields that is there, or ()."""
    for fields in choices:
        matches = [_positions_of(field, names) for field in fields]
        if all(matches):
            for field, positions in zip(fields, matches, strict=True):
                if len(positions) > 1:
                    raise InputError(f"{len(positions)} fields are called {field!r}; rename one")
            return tuple(positions[0] for positions in matches)
    return ()


def _positions_of(field: str, names: tuple[str, ...]) -> list[int]:
    """Where a field is spelled exactly, or else where only its case or spaces differ."""
    if field in names:
        return [index for index, name in enumerate(names) if name == field]
    return [index for index, name in enumerate(names) if _fold(name) == _fold(field)]


def _fold(name: str) -> str:
    return name.strip().casefold()


def require_fields(names: tuple[str, ...], fields: Fields) -> tuple[int, ...]:
    """`find_fields`, with an error that lists the fields found."""
    if positions := find_fields(names, fields.choices):
        return positions
    found = ", ".join(repr(name[:30]) for name in names[:12])
    if len(names) > 12:
        found += ", ..."
    known = " or ".join("+".join(map(repr, choice)) for choice in fields.choices)
    raise InputError(f"expected the fields {known}, but found {found}{fields.hint}")


def optional_fields(names: tuple[str, ...], fields: Fields) -> list[int | None]:
    """The position in `names` of each optional field, or None for one that is not there."""
    found = [find_fields(names, ((name,),)) for name in fields.optional]
    return [positions[0] if positions else None for positions in found]


def make_row(number: int, names: tuple[str, ...], values: Sequence[object], fields: Fields) -> Row:
    """The wanted fields of a row that has these names and values."""
    cells = []
    for index in require_fields(names, fields):
        cells += _texts(names[index], values[index])
    optional = [
        None if index is None else _text(names[index], values[index]).strip()
        for index in optional_fields(names, fields)
    ]
    return Row(number, tuple(cells), tuple(optional))


def _texts(name: str, value: object) -> list[str]:
    """A chat gives a text for each turn. System messages are left out, since they repeat."""
    if _fold(name) != "messages" or value in (None, ""):
        return [_text(name, value)]
    try:
        turns: Any = json.loads(value) if isinstance(value, str) else value
        contents = [turn["content"] for turn in turns if turn["role"] != "system"]
        return [_text(name, _joined(content)) for content in contents]
    except (json.JSONDecodeError, LookupError, TypeError):
        raise InputError(f"{name!r} must be a JSON list of a role and text content each") from None


def _joined(content: object) -> object:
    """A turn's content may come as a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content)
    return content


def _text(name: str, value: object) -> str:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            half = ascii(value[error.start])
            raise InputError(f"the field {name!r} holds half a character, {half}") from None
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Number):
        return str(value)
    raise InputError(f"the field {name!r} holds a {type(value).__name__} value, not text")
