"""Imports point one way and use each package's front door. Heavy packages load only when used."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import timedlearn

LAYERS = [
    {"_runtime", "_output"},
    {"_checks"},
    {"_table"},
    {"_task"},
    {"neighbors"},
    {"opf", "trees", "svm", "network"},
    {"classifiers"},
    {"learning"},
    {"pairwise"},
    {"auto"},
    {"comparison", "segmentation"},
    {"io"},
    {"cli"},
]
LEVEL = {package: place for place, layer in enumerate(LAYERS) for package in layer}
SOURCE = Path(timedlearn.__file__).parent
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(text):
    """Yield the full name of all that it imports from this package, inside functions too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            if node.module.startswith("timedlearn"):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("timedlearn."))


def faults(package, text):
    """Yield what is wrong with the imports of a module of this package."""
    for name in imports_of(text):
        _, other, *inside = name.split(".")
        if other in timedlearn._HOMES:
            other, inside = timedlearn._HOMES[other].split(".")[0], []
        if other in (package, "__version__"):
            continue
        if LEVEL[other] >= LEVEL[package]:
            yield f"{name} is not above {package}"
        elif inside and ".".join(inside) not in import_module(f"timedlearn.{other}").__all__:
            yield f"{name} is private to {other}"
        elif package == "cli" and name.split(".")[1].startswith("_"):
            yield f"{name} is not public"


@pytest.mark.parametrize("package", sorted({path.parent.name for path in SOURCE.glob("*/*.py")}))
def test_imports_point_up_and_use_front_doors(package):
    found = {
        module: list(faults(package, path.read_text("utf-8")))
        for module, path in MODULES.items()
        if module.split(".")[1:2] == [package]
    }
    assert package in LEVEL
    assert {module: wrong for module, wrong in found.items() if wrong} == {}


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("trees", "from timedlearn.auto import AutoClassifier"),
        ("trees", "from timedlearn import SVMClassifier"),
        ("auto", "from timedlearn.svm._classifier import SVMClassifier"),
        ("auto", "from timedlearn.svm import _classifier"),
        ("auto", "def f():\n    import timedlearn._runtime.driver"),
        ("cli", "from timedlearn._runtime import drive"),
    ],
)
def test_a_wrong_import_is_found(package, line):
    assert len(list(faults(package, line))) == 1


def test_no_import_cycle():
    def home_of(name):
        first = name.split(".")[1]
        if first in timedlearn._HOMES:
            return f"timedlearn.{timedlearn._HOMES[first]}"
        return name if name in MODULES else name.rpartition(".")[0]

    graph = {
        module: {home_of(name) for name in imports_of(path.read_text("utf-8"))}
        for module, path in MODULES.items()
    }
    graph["timedlearn"] = set()  # its names load on first use
    TopologicalSorter(graph).prepare()  # raises CycleError, which lists the cycle


def test_extras_are_not_imported_with_the_public_names():
    script = "from timedlearn import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    extras = {"matplotlib", "PIL", "distributed", "skops", "tqdm", "tkinter", "napari", "onnx"}
    assert not extras & set(loaded)
