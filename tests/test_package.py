"""The package's public names, and the direction of its imports."""

import ast
from importlib import import_module
from pathlib import Path

import fastasc

PACKAGE = Path(fastasc.__file__).parent


def imports_of(path):
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    return [node for node in nodes if isinstance(node, ast.ImportFrom)]


def test_type_checkers_see_the_names_that_programs_get():
    typed = {
        name.name: node.module
        for node in imports_of(PACKAGE / "__init__.pyi")
        for name in node.names
    }
    assert sorted(typed) == sorted(fastasc.__all__)
    for name, module in typed.items():
        assert getattr(fastasc, name) is getattr(import_module(module), name)
    assert fastasc.eval is fastasc.evaluate and not hasattr(fastasc, "evaluation")
