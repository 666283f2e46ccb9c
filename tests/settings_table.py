"""Writes the table of settings in docs/configuration.md: `python -m tests.settings_table`."""

import json
from pathlib import Path

from latent_jax.config import load_config
from latent_jax.settings import allowed_values, declared
from latent_jax.text.settings import CorpusSettings

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"
HEADER = "| Key | Default | Values | Meaning |\n|---|---|---|---|\n"
ORDER = [
    "model",
    "data",
    "traces",
    "spans",
    "geometry",
    "crosscoder",
    "features",
    "explainer",
    "rules",
    "judge",
    "baselines",
    "score",
    "sal",
    "hosts",
]


def settings_table():
    assert load_config()  # Importing it has declared every setting.
    sections = {section: [] for section in ["", *ORDER]}
    for key, field in declared():
        section, _, name = key.rpartition(".")
        if section != "data" and name in CorpusSettings.model_fields:
            continue  # The page says that `traces` and `spans` have these too.
        default = field.default
        if isinstance(default, tuple):
            default = ",".join(default) or None
        shown = "" if default is None else f"`{json.dumps(default).strip(chr(34))}`"
        meaning = " ".join(field.description.split())
        sections[section].append(f"| `{key}` | {shown} | {allowed_values(field)} | {meaning} |\n")
    return HEADER + "".join(row for rows in sections.values() for row in rows)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition("| Key | Default |")[0] + settings_table())
