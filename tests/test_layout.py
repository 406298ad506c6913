"""Imports point one way, and heavy packages load only when used."""

import ast
import subprocess
import sys
from pathlib import Path

import timedlearn

LAYERS = [
    {"_engine"},
    {"_columns"},
    {"neighbors"},
    {"classifiers"},
    {"learning", "pairwise"},
    {"choosing"},
    {"comparison", "segmentation"},
    {"io"},
    {"cli"},
]


def packages_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("timedlearn."):
            yield node.module.split(".")[1]
        elif isinstance(node, ast.ImportFrom) and node.module == "timedlearn":
            names = {alias.name for alias in node.names} - {"__version__"}
            yield from (timedlearn._HOMES.get(name, name).split(".")[0] for name in names)


def test_imports_point_one_way():
    below = set()
    for layer in LAYERS:
        for package in layer:
            for path in Path(timedlearn.__file__).with_name(package).rglob("*.py"):
                assert set(packages_imported_by(path)) <= below | {package}, path
        below |= layer


def test_extras_are_not_imported_with_the_public_names():
    script = "from timedlearn import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "PIL", "distributed", "skops", "tqdm", "tkinter"} & set(loaded)
