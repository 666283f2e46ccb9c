"""The docs' examples run, on a tiny model, and their commands, names and links exist."""

import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest

from latent_jax import cli
from latent_jax.config import complete
from tests.settings_table import settings_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def named(files):
    return pytest.mark.parametrize("file", files, ids=[file.name for file in files])


@named([page for page in PAGES if "```python" in page.read_text()])
def test_python_examples_run(file, audit, tiny_model, tmp_path, monkeypatch):
    shutil.copytree(audit[0], tmp_path / "runs" / "demo")
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", file.read_text(), re.DOTALL):
        exec(re.sub(r"HuggingFaceTB/[\w-]+", str(tiny_model), block), {})


@named([*PAGES, *sorted(ROOT.glob("configs/[a-z]*.py"))])
def test_commands_parse_and_links_lead_somewhere(file):
    text = re.sub(r"\[:.*?\]+", "", file.read_text().replace("\\\n", ""))
    for line in re.findall(r"^ {4}(?:\.venv/bin/)?latent-jax (.*)", text, re.MULTILINE):
        words = [word for word in shlex.split(line, comments=True) if "--plugin" not in word]
        complete(cli.parse(words)[1])
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((.*?)\)", text)):
        linked = file.parent / target if target else file
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_is_the_one_that_the_declarations_give():
    page = (ROOT / "docs/configuration.md").read_text()
    assert page.endswith(settings_table()), "Run: python -m tests.settings_table"


def test_the_functions_of_the_equations_exist():
    text = (ROOT / "docs/methods.md").read_text()
    tables = re.findall(r"\| Quantity .*?\n\n", text, re.DOTALL)
    geometry, soundness = (re.findall(r"`([\w.]+)`", table) for table in tables)
    assert all(hasattr(importlib.import_module("latent_jax.geometry"), name) for name in geometry)
    assert all(callable(pkgutil.resolve_name(f"latent_jax.{name}")) for name in soundness)
