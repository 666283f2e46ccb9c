"""Rules of the source that no linter checks."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text("utf-8")
    )
    for file in ROOT.glob("latent_jax/**/*.py")
}


def nodes(kind):
    for name, tree in MODULES.items():
        yield from ((name, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_no_module_imports_itself_by_way_of_others():
    imports = {name: set() for name in MODULES}
    for name, node in nodes(ast.ImportFrom):
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            imports[name].add(inner if inner in MODULES else node.module)
    graphlib.TopologicalSorter(imports).prepare()  # Raises an error that names any circle


def test_only_the_command_line_prints():
    printing = {name for name, call in nodes(ast.Call) if ast.unparse(call.func) == "print"}
    assert printing == {"latent_jax.cli"}


@pytest.mark.parametrize(
    "name", ["latent_jax.pipeline", "latent_jax.analyses", "latent_jax.report"]
)
def test_nothing_is_looked_up_by_a_computed_name(name):
    calls = [call for module, call in nodes(ast.Call) if module.startswith(name)]
    lookups = [call for call in calls if ast.unparse(call.func) == "getattr"]
    assert calls and all(isinstance(call.args[1], ast.Constant) for call in lookups)
