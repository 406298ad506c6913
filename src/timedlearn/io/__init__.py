"""Data files, data sets by name, saved models, and interchange with LibOPF."""

from timedlearn._table import DataWarning, TableEncoder
from timedlearn.io._data.dataset import Dataset
from timedlearn.io._data.output import open_output, write_table
from timedlearn.io._data.read import read_dataset, read_table
from timedlearn.io._data.write import write_dataset
from timedlearn.io._libopf import libopf_accuracy, libopf_scorer
from timedlearn.io._models import is_model_file, load, save, save_libopf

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
    "write_dataset",
    "write_table",
]
