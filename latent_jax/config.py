"""A run's ConfigDict: built from the declared settings, a config file and flags, and checked."""

import ast
import difflib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder
from pydantic.fields import FieldInfo

from latent_jax import configs
from latent_jax.errors import InputError, users_code
from latent_jax.pipeline import catalogue, multihost  # noqa: F401 (they declare the settings)
from latent_jax.report.results import without_folders
from latent_jax.settings import GROUPS, Trait, declared, kind_of

type Config = ConfigDict | Mapping[str, Any]
Values = dict[str, Any]
"""Settings by their dotted keys."""

_PACKAGED = Path(configs.__file__).parent
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def load_config(file: str | None = None, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The defaults, changed first by a config file and then by overrides.

    Args:
        file: `FILE` or `FILE:ARG`, which calls `get_config(ARG)`. The name of a packaged config
            also serves.
        overrides: Values by dotted key. Text is read as it would be on a command line.

    >>> load_config(overrides={"data.text_fields": "question,answer"}).data.text_fields
    ('question', 'answer')
    """
    return complete(named_settings(file, overrides or {}))


def named_settings(file: str | None, overrides: Mapping[str, Any]) -> Values:
    """Only the settings that a file and overrides name. The arguments are `load_config`'s."""
    values = flatten(_run_config_file(file)) if file else {}
    typed = flatten(overrides)
    if file:
        for section in replaced_corpora(typed):
            values |= {f"{section}.path": None, f"{section}.mix": (), f"{section}.stratify": ()}
    return values | {key: _parse(key, value) for key, value in typed.items()}


def replaced_corpora(named: Values) -> list[str]:
    """The sections whose sources are named. Those are never mixed with earlier ones."""
    sections = "data", "traces", "spans"
    return [own for own in sections if f"{own}.path" in named or f"{own}.mix" in named]


def complete(changed: Config, remembered: Config | None = None) -> ConfigDict:
    """A checked, locked config. A remembered setting that is not declared is carried along."""
    fields = dict(declared())
    named = flatten(changed)
    for key in named:
        _require_known(key)
    values = (
        {key: field.default for key, field in fields.items()} | flatten(remembered or {}) | named
    )
    config = ConfigDict()
    for group in GROUPS.values():
        own = {name: _plain(values[group.key(name)], f) for name, f in group.model_fields.items()}
        checked = group(**own)
        values |= {group.key(name): value for name, value in checked}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        if section and section not in config:
            config[section] = ConfigDict()
        holder = config[section] if section else config
        unset = value is None and key in fields
        holder[name] = placeholder(kind_of(fields[key])) if unset else value
    return config.lock()


def flatten(config: Config, prefix: str = "") -> Values:
    values: Values = {}
    for key, value in config.items():
        if isinstance(value, Mapping | ConfigDict):
            values |= flatten(value, f"{prefix}{key}.")
        else:
            values[prefix + key] = value
    return values


def with_whole_paths(config: ConfigDict) -> ConfigDict:
    """A copy whose local files are found from any working directory."""
    paths: Values = {}
    for group in GROUPS.values():
        paths |= group.from_config(config).whole_paths()
    return complete(paths, config)


def changes(before: Mapping[str, Any], after: ConfigDict) -> Values:
    """The settings that differ, with their new values. A private one is named but not shown."""
    old = flatten(complete({}, before))
    shown = shareable(after)
    differing = [key for key, value in flatten(after).items() if old.get(key, value) != value]
    return {key: shown.get(key, "…") for key in differing if not key.startswith("hosts.")}


def shareable(config: Config) -> Values:
    """The settings as pages and messages show them: no private ones, and files by their names."""
    values = flatten(config)
    shown = {}
    for key, field in declared():
        if key in values and Trait.PRIVATE not in field.metadata:
            shown[key] = (
                without_folders(values[key]) if Trait.PATH in field.metadata else values[key]
            )
    return dict(sorted(shown.items()))


def _require_known(key: str) -> None:
    keys = dict(declared())
    if key in keys:
        return
    if "key" in key.lower():
        hint = ": a key goes in the environment variable LATENT_JAX_API_KEY, never in a config"
    else:
        nearest = difflib.get_close_matches(key, keys, n=1)
        hint = f": did you mean config.{nearest[0]}?" if nearest else ""
    raise InputError(f"there is no setting config.{key}{hint}")


def _plain(value: Any, field: FieldInfo) -> Any:
    """Paths as text, and lists as tuples."""
    if isinstance(value, Path):
        value = str(value)
    if kind_of(field) is tuple and isinstance(value, str | list | tuple):
        return (value,) if isinstance(value, str) else tuple(map(str, value))
    return value


def _parse(key: str, text: Any) -> Any:
    """The value that `text` spells. What spells none is passed on for `complete` to refuse."""
    _require_known(key)
    kind = kind_of(dict(declared())[key])
    if not isinstance(text, str):
        return text
    if text == "None":
        return () if kind is tuple else None
    if kind is str:
        return text
    if kind is bool:
        return _TRUTHS.get(text.lower(), text)
    if kind is tuple:
        return tuple(filter(None, (part.strip(" '\"") for part in text.strip("()[]").split(","))))
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _run_config_file(file: str) -> ConfigDict:
    name, *argument = file.split(":", 1)
    path = Path(name).expanduser()
    if not path.is_file() and path.parent in (Path(), Path("configs")):
        path = _PACKAGED / f"{path.stem}.py"
    if not path.is_file():
        packaged = ", ".join(sorted(p.stem for p in _PACKAGED.glob("[a-z]*.py")))
        raise InputError(f"there is no config file {name} (the packaged ones: {packaged})")
    with users_code(f"get_config() of {name}"):
        config = runpy.run_path(str(path))["get_config"](*argument)
    if not isinstance(config, Mapping | ConfigDict):
        raise InputError(f"get_config() of {name} must return a ConfigDict")
    return config
