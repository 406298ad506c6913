"""Imports point one way, and heavy packages load only when used."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import timedlearn

LAYERS = [
    {"_engine"},
    {"_columns"},
    {"neighbors"},
    {"classifiers"},
    {"learning"},
    {"pairwise"},
    {"choosing"},
    {"comparison", "segmentation"},
    {"io"},
    {"cli"},
]


SOURCE = Path(timedlearn.__file__).parent
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(module):
    """Yield the full name of all that it imports from this package, inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("timedlearn"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("timedlearn."))


def home_of(name):
    _, first, *_ = name.split(".")
    if first in timedlearn._HOMES:
        return f"timedlearn.{timedlearn._HOMES[first]}"
    return name if name in MODULES else name.rpartition(".")[0]


def test_imports_point_one_way():
    level = {package: place for place, layer in enumerate(LAYERS) for package in layer}
    for module in MODULES.keys() - {"timedlearn", "timedlearn.__main__"}:
        package = module.split(".")[1]
        for home in {home_of(name) for name in imports_of(module)} - {"timedlearn"}:
            other = home.split(".")[1]
            assert other == package or level[other] < level[package], f"{module} imports {home}"


def test_no_import_cycle():
    graph = {module: {home_of(name) for name in imports_of(module)} for module in MODULES}
    graph["timedlearn"] = set()  # its names load on first use
    assert len(list(TopologicalSorter(graph).static_order())) >= len(MODULES)


def test_the_command_line_uses_only_public_names():
    names = {name for module in MODULES if ".cli" in module for name in imports_of(module)}
    outside = {name for name in names if not name.startswith("timedlearn.cli")}
    assert [name for name in outside if re.search(r"\._(?!_version__)", name)] == []


def test_extras_are_not_imported_with_the_public_names():
    script = "from timedlearn import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {
        "matplotlib",
        "PIL",
        "distributed",
        "skops",
        "tqdm",
        "tkinter",
        "napari",
        "qtpy",
    } & set(loaded)
