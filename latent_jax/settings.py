"""How a setting is declared: once, beside its code, with its type, default, range and a sentence.

The config, its checks and the reference in the docs all come from these declarations.
"""

import enum
import os
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import annotated_types
import pydantic
from pydantic.fields import FieldInfo

from latent_jax.errors import InputError


class Trait(enum.Enum):
    """What else is true of a setting. Put it in the setting's `Annotated` type."""

    OPERATIONAL = enum.auto()
    """It changes how the work is done but not the result, so it is in no stage's key."""
    PATH = enum.auto()
    """It may name local files. A folder remembers their whole paths, and pages show their names."""
    PRIVATE = enum.auto()
    """It appears in no page and no message."""


class Settings(pydantic.BaseModel):
    """A group of settings. One whose class sets `section` becomes part of the config.

    Several groups may share a section, so that each stage is handed only the keys that it reads.
    """

    model_config = pydantic.ConfigDict(
        allow_inf_nan=False,
        defer_build=True,
        extra="forbid",
        frozen=True,
        str_min_length=1,
        strict=True,
        use_attribute_docstrings=True,
    )

    section: ClassVar[str]
    """What the config's keys start with: `judge` for `judge.url`, and nothing for `seed`."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise InputError(self._complaint(error.errors()[0])) from None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "section" in vars(cls):
            GROUPS[cls.section, cls.__name__] = cls

    @classmethod
    def key(cls, name: str) -> str:
        """The dotted key of a field."""
        section = getattr(cls, "section", "")
        return f"{section}.{name}" if section else name

    @classmethod
    def from_config(cls, config: Any) -> Self:
        """This group's values in a whole ConfigDict."""
        return cls(**{name: config[cls.key(name)] for name in cls.model_fields})

    def deciding(self) -> dict[str, Any]:
        """The values that can change a result, by their dotted keys."""
        fields = type(self).model_fields
        kept = [name for name in fields if Trait.OPERATIONAL not in fields[name].metadata]
        return {self.key(name): value for name, value in self if name in kept}

    def whole_paths(self) -> dict[str, Any]:
        """The values that may name local files, by their keys, with those that do made absolute."""
        found = {}
        for name, value in self:
            if value and Trait.PATH in type(self).model_fields[name].metadata:
                whole = _whole(value) if isinstance(value, str) else tuple(map(_whole, value))
                found[self.key(name)] = whole
        return found

    @classmethod
    def _complaint(cls, error: Any) -> str:
        if error["type"] == "value_error":
            return str(error["ctx"]["error"])
        name = error["loc"][0]
        subject = f"config.{cls.key(name)}" if hasattr(cls, "section") else name
        if name not in cls.model_fields:
            return f"there is no setting {subject}"
        if error["type"] == "string_too_short":
            return f"{subject} is empty"
        field = cls.model_fields[name]
        given = "" if Trait.PRIVATE in field.metadata else f", not {error['input']!r}"
        return f"{subject} must be {allowed_values(field)}{given}"


def _whole(name: str) -> str:
    path = Path(name).expanduser()
    return os.path.abspath(path) if path.exists() else name  # noqa: PTH100 (links stay links)


GROUPS: dict[tuple[str, str], type[Settings]] = {}
"""Every group that has a section, by that and its name."""


def declared() -> Iterator[tuple[str, FieldInfo]]:
    """The dotted key and the declaration of every setting."""
    for group in GROUPS.values():
        for name, field in group.model_fields.items():
            yield group.key(name), field


def kind_of(field: FieldInfo) -> type:
    """`bool`, `int`, `float`, `str` or `tuple`, whether or not the setting may be unset."""
    kind: Any = field.annotation
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    origin = typing.get_origin(kind)
    return str if origin is Literal else origin or kind


_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    tuple: "a list",
}


def allowed_values(field: FieldInfo) -> str:
    """What a setting may be, in words.

    >>> allowed_values(Seed.model_fields["seed"])
    'a whole number, 0 or more, at most 2,147,483,647'
    """
    if typing.get_origin(field.annotation) is Literal:
        return " or ".join(typing.get_args(field.annotation))
    words = [_KINDS[kind_of(field)]]
    for limit in field.metadata:
        match limit:
            case annotated_types.Ge(ge=low):
                words.append(f"{low:,.10g} or more")
            case annotated_types.Gt(gt=low):
                words.append(f"above {low:,.10g}")
            case annotated_types.Le(le=high):
                words.append(f"at most {high:,.10g}")
            case annotated_types.Lt(lt=high):
                words.append(f"under {high:,.10g}")
    return ", ".join(words)


class Seed(Settings):
    section = ""

    seed: int = pydantic.Field(0, ge=0, le=2**31 - 1)
    """Fixes every random draw: of the corpus, the token sample, the batches and the rules."""


class Saving(Settings):
    section = ""

    save_every_seconds: Annotated[float, Trait.OPERATIONAL] = pydantic.Field(60.0, ge=0)
    """How often the pass through the model saves its place, so that a stopped run can resume."""
