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
    assert fastasc.ops is import_module(f"{typed.pop('ops')}.ops")
    assert sorted(typed) == sorted(fastasc.__all__)
    for name, module in typed.items():
        assert getattr(fastasc, name) is getattr(import_module(module), name)
    assert fastasc.eval is fastasc.evaluate and not hasattr(fastasc, "evaluation")


def test_imports_point_one_way():
    layers = (
        *("errors", "extras", "backend", "data", "frontend", "ops", "augment", "learning"),
        *("benchmark", "onnx", "plots", "report", "workflows", "sklearn"),
    )
    for rank, layer in enumerate(layers):
        for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
            modules = [node.module.split(".") for node in imports_of(path)]
            used = {parts[1] for parts in modules if parts[0] == "fastasc"}
            assert used <= {*layers[: rank + 1]}, path
