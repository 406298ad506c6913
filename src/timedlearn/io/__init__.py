"""Data files, data sets by name, saved models, and interchange with LibOPF and ONNX.

Names load on first use, so loading a model imports no reader of files.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from timedlearn._table import DataWarning, TableEncoder
    from timedlearn.io._data.dataset import Dataset
    from timedlearn.io._data.output import open_output, write_table
    from timedlearn.io._data.read import read_dataset, read_table
    from timedlearn.io._data.write import write_dataset
    from timedlearn.io._libopf import libopf_accuracy, libopf_scorer
    from timedlearn.io._models.files import is_model_file, load, save
    from timedlearn.io._models.libopf import save_libopf
    from timedlearn.io._onnx import save_onnx

__all__ = [
    "DataWarning",
    "Dataset",
    "TableEncoder",
    "is_model_file",
    "libopf_accuracy",
    "libopf_scorer",
    "load",
    "open_output",
    "read_dataset",
    "read_table",
    "save",
    "save_libopf",
    "save_onnx",
    "write_dataset",
    "write_table",
]

_HOMES = {
    "_table": ("DataWarning", "TableEncoder"),
    "io._data.dataset": ("Dataset",),
    "io._data.output": ("open_output", "write_table"),
    "io._data.read": ("read_dataset", "read_table"),
    "io._data.write": ("write_dataset",),
    "io._libopf": ("libopf_accuracy", "libopf_scorer"),
    "io._models.files": ("is_model_file", "load", "save"),
    "io._models.libopf": ("save_libopf",),
    "io._onnx": ("save_onnx",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"timedlearn.{module}"), name)
            return value
    raise AttributeError(f"module 'timedlearn.io' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
